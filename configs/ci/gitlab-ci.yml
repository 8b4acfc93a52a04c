# For .gitlab-ci.yml. The image needs kappwrap, kubectl and the engines on PATH.
# Set KUBECONFIG, CACHE_PASSWORD and KAPPWRAP_PLAN_KEY as CI/CD variables.
stages: [plan, deploy]

plan:
  stage: plan
  script:
    - kappwrap plan -c kappwrap.yaml --out plan.json --report plan.html
  artifacts:
    paths: [plan.json, plan.html]

deploy:
  stage: deploy
  when: manual
  script:
    - kappwrap deploy --plan plan.json --report deploy.xml --report deploy.html
  artifacts:
    when: always
    paths: [deploy.html]
    reports: {junit: deploy.xml}
