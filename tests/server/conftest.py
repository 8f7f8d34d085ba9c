from types import SimpleNamespace

import pytest

from visionair_client.federation.client_app import client_app
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_model.protocol.flower import Message
from visionair_server.rounds.loop import server_app
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.run_store import RunStore
from visionair_sim.engines.grid import InProcessGrid
from visionair_sim.engines.phones import Phone


class RememberingPhone(Phone):
    def update(self, task, own):
        self.last_update = super().update(task, own)
        return self.last_update


@pytest.fixture
def phones(planted):
    """Phones with different numbers of photos of one law."""

    def make(count=5):
        return [RememberingPhone(planted(8 + 3 * (n % 7), seed=n), n) for n in range(count)]

    return make


@pytest.fixture
def federation():
    """Run the real loop and ClientApp. `tamper(index, asked, reply)` may give other content."""
    stores = []

    def run(phones, policy, *, tamper=None, delay_s=None, store=None):
        def phone_of(context, message):
            phone = phones[context.node_config["partition-id"]]
            phone.seed = message.metadata.group_id
            return phone

        honest = client_app(phone_of)

        def app(message, context):
            asked = {name: dict(record) for name, record in message.content.items()}
            reply = honest(message, context)
            if tamper and message.metadata.message_type == "train" and reply.has_content():
                other = tamper(context.node_config["partition-id"], asked, reply.content)
                return reply if other is None else Message(other, reply_to=message)
            return reply

        if store is None:
            stores.append(store := RunStore())
            store.begin(Checkpoint.untrained(Provenance()))
        start = store.latest().checkpoint
        policy = policy if isinstance(policy, RoundPolicy) else RoundPolicy(policy)
        grid = InProcessGrid(app, len(phones), delay_s or (lambda device, message: 0))
        grid.serve(server_app(store, policy))
        end = store.latest().checkpoint
        return SimpleNamespace(
            store=store,
            checkpoint=end,
            step=end.weights - start.weights,
            records=store.records(),
            record=store.last_record(),
        )

    yield run
    for store in stores:
        store.close()
