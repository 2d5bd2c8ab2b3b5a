"""What policy governs, and the actions that each admits."""

from guacs.protocol.capacity import NODE_CAPACITY
from guacs.protocol.events import JOB_HISTORY, Topic
from guacs.protocol.view import Action

NODE_SAMPLES = "NodeSamples"
EXECUTION = "Execution"
METRICS = "Metrics"  # the /metrics page
BALANCE = "Balance"
STATEMENT = "Statement"

ACTIONS: dict[str, tuple[Action, ...]] = {
    **{topic.value: (Action.SUBSCRIBE, Action.WRITE) for topic in Topic},
    JOB_HISTORY: (Action.READ,),
    NODE_CAPACITY: (Action.READ, Action.SUBSCRIBE, Action.WRITE),
    NODE_SAMPLES: (Action.READ, Action.WRITE),
    EXECUTION: (Action.READ, Action.WRITE),
    METRICS: (Action.READ,),
    BALANCE: (Action.READ,),
    STATEMENT: (Action.READ,),
}
