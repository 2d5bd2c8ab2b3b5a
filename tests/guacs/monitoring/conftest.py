from tests.support.monitoring import outside_any_job, shared_site, start  # noqa: F401
