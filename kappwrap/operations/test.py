"""`test`: run a release's test hooks, with their logs."""

from msgspec.structs import replace

from kappwrap.errors import KappwrapError, NotReady
from kappwrap.manifest.objects import ref_of
from kappwrap.operations.goal import Goal
from kappwrap.operations.job import Job
from kappwrap.operations.locking import locked, repaired
from kappwrap.operations.recording import learn_secrets
from kappwrap.operations.rollout import explained, tracker_for
from kappwrap.planning.model import Plan


def test(job: Job) -> None:
    with locked(job):
        estate = repaired(job)
        estate.require()
        if not estate.engine.runs_charts and len(job.run.stack.entries) > 1:
            job.warn(f"it runs on {estate.engine.name}, which has no tests")
            return
        learn_secrets(job, estate)
        tracker = tracker_for(job, {}, Plan(), Goal(command="test", source="", content=estate.recorded))
        try:
            tracker.start(map(ref_of, estate.engine.hooks("test")), job.budget.stop)
            with job.phase("test"):
                checks = estate.engine.test()
        except KappwrapError as error:
            raise explained(job, error, tracker.finish(job.tidy)) from None
        findings = tracker.finish(job.budget)
    job.note(checks=tuple(replace(check, logs=tracker.hook_logs.get(ref, ())) for ref, check in checks))
    if not checks:
        job.warn("the chart has no tests")
    if failed := [check.name for _, check in checks if not check.ok]:
        job.note_findings(findings)
        raise NotReady(f"these tests did not pass: {', '.join(failed)}", hint="see their logs")
