"""A partner's client, built by zeep from a service's WSDL and nothing else. It performs every standard operation.

    GUACS_URL=http://127.0.0.1:8080/guacs GUACS_TOKEN=... python partner.py

It publishes one made-up job under the Source "partner-example", so it needs the role Administrator; a partner with
the role University can do all the rest. It imports nothing of GUACS.
"""

import os
from datetime import UTC, datetime, timedelta
from typing import Any

import requests
import zeep
from zeep import xsd

GUACS = "http://ws.apache.org/resource/GUACS"
XPATH = "http://www.w3.org/TR/1999/REC-xpath-19991116"
SIMPLE_TOPIC = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple"
FAILURES = {"_value_1": "g:JobFailed", "Dialect": SIMPLE_TOPIC}


def connect(url: str, token: str) -> Any:
    session = requests.Session()
    session.headers["Authorization"] = f"Bearer {token}"
    client = zeep.Client(f"{url}?wsdl", transport=zeep.Transport(session=session, operation_timeout=60))
    # Names and XPaths use the prefix in their text, where zeep cannot see it.
    client.set_ns_prefix("g", GUACS)
    return client


def at(client: Any, reference: Any) -> Any:
    """The operations of a subscription or pull point, which has an address of its own."""
    return client.create_service(f"{{{GUACS}}}GuacsSoap11", reference.Address)


def publish(client: Any) -> None:
    failed = client.get_element("g:JobFailed")
    end = datetime.now(UTC).replace(microsecond=0)
    job = failed(JobId="42", Source="partner-example", UserName="alice", EndTime=end, WallTime=timedelta(minutes=45))
    client.service.SetResourceProperties(Update=[{"_value_1": [xsd.AnyObject(failed, job)]}])


def read(client: Any) -> None:
    service = client.service
    print("history:", [job.JobId for job in service.GetResourceProperty("g:JobHistory")])
    xpath = "/*/g:JobHistory[g:Status='failed']"
    print("failed:", [job.JobId for job in service.QueryResourceProperties({"_value_1": xpath, "Dialect": XPATH})])
    [count] = service.QueryResourceProperties({"_value_1": f"count({xpath})", "Dialect": XPATH})
    print("count:", count._value_1)
    disclosure, failures = service.GetMultipleResourceProperties(["g:Disclosure", "g:JobsFailed"])
    print("site:", disclosure.site, "with failures:", failures._value_1)
    print("document:", len(service.GetResourcePropertyDocument().JobHistory), "records")
    print("newest:", [job.JobId for job in service.FindJobs(NewestFirst=True, Limit=1)])
    for usage in service.SummarizeUsage(Selection={"Status": "failed"}, GroupBy=["UserName"]).Usage:
        print("usage:", usage.Key[0]._value_1, usage.Jobs, "jobs,", usage.WallHours.value, "hours")
    print("running:", len(service.GetRunningJobs()))
    page = service.GetChanges()
    print("changes:", len(page.Change), "then", len(service.GetChanges(Cursor=page.Cursor).Change))


def main() -> None:
    client = connect(os.environ.get("GUACS_URL", "http://127.0.0.1:8080/guacs"), os.environ["GUACS_TOKEN"])

    # A pull point needs no listener. To be called back instead, give your own address as the consumer.
    pull_point = client.service.CreatePullPoint()
    request = {"ConsumerReference": {"Address": pull_point.Address}, "Filter": {"TopicExpression": [FAILURES]}}
    subscription = at(client, client.service.Subscribe(**request, InitialTerminationTime="PT10M").SubscriptionReference)
    subscription.PauseSubscription()
    subscription.ResumeSubscription()
    print("renewed until", subscription.Renew(TerminationTime="PT1H").TerminationTime)
    subscription.SetTerminationTime(RequestedLifetimeDuration=timedelta(hours=2))

    publish(client)
    for message in at(client, pull_point).GetMessages():
        [job] = message.Message._value_1.NewValues._value_1
        print("notified:", message.Topic._value_1, job.JobId, "number", job.sequence)
    print("current:", client.service.GetCurrentMessage(FAILURES).NewValues._value_1[0].JobId)
    read(client)

    subscription.Destroy()
    at(client, client.service.Subscribe(**request).SubscriptionReference).Unsubscribe()
    at(client, pull_point).DestroyPullPoint()


if __name__ == "__main__":
    main()
