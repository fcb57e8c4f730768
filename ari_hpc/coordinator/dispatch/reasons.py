"""What Slurm's reasons for a waiting job mean."""

import re

# Not PartitionNodeLimit, which drained machines cause too, nor InvalidAccount, which Slurm 23.11
# shows for a while without slurmdbd.
_NEVER = re.compile(
    r"PartitionTimeLimit|(QOS|Assoc)Max\w*Per(Job|Node)|BadConstraints|InvalidQOS"
    r"|QOSNotAllowed|AccountNotAllowed|QOSMin"
)
_MEANINGS = {
    r"Priority": "other jobs are ahead",
    r"Resources": "no machine is free",
    r"JobHeldUser": "held, for a pause or until your quota has room",
    r"JobHeldAdmin": "held by an admin",
    r"Dependency": "another job must end first",
    r"(QOS|Assoc)Grp\w*Minutes": "the account's hours are used up",
    r"(QOS|Assoc)(Max|Grp)|Max\w+PerAccount": "your other jobs, or your account's, fill a limit",
    r"ReqNodeNotAvail|Nodes required|Reservation": "machines are down or reserved",
    r"Partition(Down|Inactive)": "the partition is closed",
}


def never_clears(reason: str) -> bool:
    return bool(_NEVER.match(reason))


def explain(reason: str) -> str:
    meanings = (meaning for pattern, meaning in _MEANINGS.items() if re.match(pattern, reason))
    meaning = next(meanings, None)
    return f"{meaning} ({reason})" if meaning else reason or "not yet looked at by Slurm"
