"""Groups and waiting pilots, as the site's coordinator sees them."""

import json

from tests.support import credentials, routes, site

FAIR_SHARE = ("PriorityType=priority/multifactor", "PriorityWeightFairshare=10000", "PriorityCalcPeriod=1")


def fence(*users):
    site.run(routes.KIT / "slurm/fence.sh", 2500, *users)


def shares(schedd, *words, **options):
    return schedd.run("blahp-py", "shares", *words, **options)


def why(schedd, *words):
    """By reason, what `blahp-py why` says of the jobs that wait for it."""
    done = schedd.run("blahp-py", "why", *words, "--json", check=False)
    assert done.stdout, done.stderr
    return {each["reason"]: each for each in json.loads(done.stdout)["waiting"]}


def await_reasons(schedd, name, **counts):
    def found():
        waiting = why(schedd, name)
        return {reason: each["jobs"] for reason, each in waiting.items()} == counts and waiting

    try:
        return site.wait(found, f"{name} to wait for {counts}")
    except AssertionError as error:
        error.add_note(schedd.run("blahp-py", "why", check=False).stdout)
        raise


def flood(schedd, count, *commands, user="pilot", vo=None, seconds=600):
    """Returns the cluster's id. With a VO it logs in by a token, which every site of the tests maps to `pilot`."""
    lines = ["executable = /bin/sleep", f"arguments = {seconds}", "+maxMemory = 100", *commands, f"queue {count}"]
    login = vo and credentials.token_login(vo, [f"/{vo}"], holder=user)
    options = {"input": "\n".join(lines), "user": user, "cwd": f"/home/{user}", "env": login}
    return schedd.run("condor_submit", "-terse", "-", **options).stdout.partition(".")[0]


def associations():
    """By account and user, the parent and the share."""
    lines = site.sh("sacctmgr -nP list associations format=Account,User,ParentName,Share,GrpJobs,QOS").splitlines()
    return {(account, user): rest for account, user, *rest in (line.split("|") for line in lines)}
