"""Has the gateway carry out a request, and words its answer as the fields of a result."""

import classad2

from blahp_py.gateway.gateway import Gateway
from blahp_py.protocol.session import Request


async def carry_out(gateway: Gateway, request: Request) -> tuple[str, ...]:
    subject = request.arguments[0]
    match request.command:
        case "BLAH_JOB_SUBMIT":
            return (await gateway.submit(subject),)
        case "BLAH_JOB_STATUS":
            ad = await gateway.status(subject)
            return str(ad["JobStatus"]), repr(classad2.ClassAd(ad))
        case "BLAH_JOB_CANCEL":
            await gateway.cancel(subject)
        case "BLAH_JOB_HOLD":
            await gateway.hold(subject)
        case "BLAH_JOB_RESUME":
            await gateway.resume(subject)
        case "BLAH_JOB_REFRESH_PROXY":
            await gateway.refresh_proxy(subject, request.arguments[1])
        case "BLAH_PING":
            await gateway.ping(subject)
    return ()
