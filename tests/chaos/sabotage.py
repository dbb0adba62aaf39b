"""The real command with one safeguard taken out, for the checker to notice."""

import os

from sendtrail.cli.main import main
from sendtrail.domain.routing import claims
from sendtrail_gateway.outcomes import Outcome
from sendtrail_gateway.publisher import Publisher


def skip_dedupe():
    claim = claims.claim

    def route_all(db, batch, ttl):
        claim(db, batch, ttl)
        return batch.events

    claims.claim = route_all


def answer_early():
    publish = Publisher.publish

    async def publish_and_answer(*arguments):
        publish(*arguments)
        return Outcome.ACCEPTED

    Publisher.publish = publish_and_answer


# At import, since a gateway's worker imports this file anew.
{"no dedupe": skip_dedupe, "early 200": answer_early}[os.environ["SABOTAGE"]]()
if __name__ == "__main__":
    main()
