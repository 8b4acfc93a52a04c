"""kapp, Helm and kubectl behind one interface. Every quirk of an engine lives in its own package."""
