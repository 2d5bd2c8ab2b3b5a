"""Made-up jobs in each scheduler's real format. Unless told otherwise they run from noon to 13:00 UTC on 2026-03-10."""

START, END = 1773144000, 1773147600


def jobcomp(job=41, name="work", state="COMPLETED", start="2026-03-10T12:00:00", end="2026-03-10T13:00:00", **other):
    values = {"nodes": "node01", "count": 1, "tres": "Tres=cpu=4,mem=100M,node=1", "ids": "", "exit": "0:0"} | other
    return (
        f"JobId={job} UserId=alice(1001) GroupId=staff(50) Name={name} JobState={state} Partition=batch TimeLimit=120 "
        f"StartTime={start} EndTime={end} NodeList={values['nodes']} NodeCnt={values['count']} ProcCnt=4 "
        f"WorkDir=/home/alice ReservationName= {values['tres']} Account=kinetics QOS=normal WcKey= Cluster=example "
        f"SubmitTime={start} EligibleTime={start} {values['ids']}DerivedExitCode=0:0 ExitCode={values['exit']} \n"
    )


def sacct(*rows):
    """Each row gives what differs from the plain job. The header has every column that any row names."""
    plain = {"JobID": "41", "JobName": "work", "State": "COMPLETED", "ExitCode": "0:0", "NCPUS": "4", "NNodes": "2"}
    plain |= {"Start": "2026-03-10T12:00:00", "End": "2026-03-10T13:00:00", "Elapsed": "01:00:00", "NodeList": "n[1-2]"}
    columns = list(plain | {name: "" for row in rows for name in row})
    lines = [columns, *([(plain | row).get(name, "") for name in columns] for row in rows)]
    return "".join("|".join(line) + "\n" for line in lines)


def pbs(kind="E", job="41.head", stamp="03/10/2026 13:00:00", **changes):
    values = {"user": "alice", "group": "staff", "jobname": "work", "queue": "short", "ctime": START - 600}
    values |= {"start": START, "exec_host": "n1/0", "Resource_List__walltime": "02:00:00"}
    if kind != "S":
        values |= {"end": END, "Exit_status": 0, "resources_used__walltime": "01:00:00"}
    pairs = [f"{key.replace('__', '.')}={value}" for key, value in (values | changes).items() if value is not None]
    return f"{stamp};{kind};{job};{' '.join(pairs)}\n"


def gridengine(job=41, times=(START - 600, START, END), failed=0, code=0, category="NONE", **other):
    values = {
        "host": "node1",
        "task": 0,
        "pe": "NONE",
        "slots": 1,
        "pe_task": "NONE",
        "later": "",
        "wall": 3600,
    } | other
    return (
        f"short.q:{values['host']}:staff:alice:work:{job}:sge:0:{':'.join(map(str, times))}:{failed}:{code}:"
        f"{values['wall']}:90:10:2048:0:0:0:0:280:0:0:0:24:0:0:0:41:549:virology:defaultdepartment:{values['pe']}:"
        f"{values['slots']}:{values['task']}:100.5:7.3:0.5:{category}:0:{values['pe_task']}:4194304:0:0{values['later']}\n"
    )


def lsf(hosts='1 "node1"', state=64, cpu="90.5 10.0", wait_status=0, exit_info=0, **other):
    values = {"start": START, "task": 0, "command": "./work", "later": "", "asked": "0"} | other
    return (
        f'"JOB_FINISH" "6.0" {END} 41 1001 33554434 1 {START - 600} 0 0 {values["start"]} "alice" "short" "" "" "" '
        f'"login" "" "" "" "" "1773143400.41" {values["asked"]} {hosts} {state} 1.0 "work" "{values["command"]}" {cpu} '
        f'0 0 -1 0 0 98 107 0 0 0 -1 0 0 0 0 0 -1 "" "virology" {wait_status} 1 "" "" {values["task"]} 1024 2048 '
        f'"" "" "" "" 0 "" {exit_info} "" -1 ""{values["later"]}\n'
    )


def condor_ad(**changes):
    values = {"ClusterId": 41, "ProcId": 0, "Owner": '"alice"', "JobStatus": 4, "ExitCode": 0, "QDate": START - 600}
    values |= {"JobStartDate": START, "CompletionDate": END, "EnteredCurrentStatus": END, "RemoteWallClockTime": 3600.0}
    lines = [f"{name} = {value}\n" for name, value in (values | changes).items() if value is not None]
    return "".join(lines) + '*** Offset = 0 ClusterId = 41 ProcId = 0 Owner = "alice" CompletionDate = 0\n'


def condor_event(kind, time, *body):
    texts = {0: "Job submitted from host: <10.0.0.1:9618>", 1: "Job executing on host: <10.0.0.7:9618?alias=node1>"}
    texts |= {4: "Job was evicted.", 5: "Job terminated.", 9: "Job was aborted.", 12: "Job was held."}
    texts |= {10: "Job was suspended.", 11: "Job was unsuspended.", 24: "Job reconnection failed"}
    body = body or (["(1) Normal termination (return value 0)"] if kind == 5 else [])
    return f"{kind:03d} (041.000.000) {time} {texts[kind]}\n" + "".join(f"\t{line}\n" for line in body) + "...\n"


def yarn(**changes):
    values = {"appId": "application_1773100000000_0041", "name": "count", "user": "alice", "queue": "default"}
    values |= {"state": "FINISHED", "trackingUrl": "N/A", "appMasterHost": "node1", "submitTime": (START - 11) * 1000}
    values |= {"startTime": (START - 10) * 1000, "launchTime": START * 1000, "finishTime": END * 1000 + 250}
    values |= {"finalStatus": "SUCCEEDED", "memorySeconds": 1024 * 3600, "vcoreSeconds": 14400}
    values |= {"preemptedResources": r"<memory:0\, vCores:0>"}
    pairs = ",".join(f"{key}={value}" for key, value in (values | changes).items() if value is not None)
    logger = "org.apache.hadoop.yarn.server.resourcemanager.RMAppManager$ApplicationSummary"
    return f"2026-03-10 13:00:00,320 INFO {logger}: {pairs}\n"
