"""A season of real rounds, and all that was sent in them."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, lru_cache
from random import Random

import numpy as np
from curious.beijing import Camera, Season
from curious.matching import Expected, Seen

from visionair_client.federation.client_app import client_app
from visionair_client.federation.contributing import Contributor
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.examples import Examples
from visionair_model.model.spec import MEMBERS
from visionair_model.protocol.accounting import DEVICE_EPSILON
from visionair_model.protocol.noise import NOISE_SD
from visionair_model.protocol.query import Query
from visionair_server.rounds.loop import server_app
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.settings import Settings
from visionair_sim.engines.grid import FIRST_NODE, InProcessGrid
from visionair_sim.engines.phones import Phone, StateNotes

STARTER = Checkpoint.load()
OBSERVERS = SERVER, HELPER, OWN_NOISE, EXACT = (
    "server, masked",
    "helper, handed the sums",
    "server, own noise",
    "server, if there were no noise",
)
Replay = dict[int, np.ndarray]
"""A camera's numbers, by the day of their query."""


@dataclass
class Played:
    day: int
    query: Query


class _Daily(RoundPolicy):
    def __init__(self, season: Season) -> None:
        super().__init__(Settings(season.days, 100, seed=season.seed, secure=True, private=True))
        self._season = season

    def wait_for_round(self, grid, store):
        if (day := store.rounds_run()) < self._season.days:
            return [FIRST_NODE + number for number in self._season.online(day)]
        return None


def play(season: Season) -> list[Played]:
    """The queries that a real server would make of these cameras."""
    played: dict[bytes, Played] = {}

    class Tapped(Phone):
        def contribution(self, query):
            played.setdefault(query.digest, Played(self.day, query))
            return super().contribution(query)

    def phone_of(context, message):
        number, day = context.node_config["partition-id"], int(message.metadata.group_id) - 1
        own = held(season, season.cameras[number], number, day)
        phone = Tapped(own, number, notes=StateNotes(context.state), seed=f"{season.seed} {day}")
        phone.day, phone.epsilon = day, DEVICE_EPSILON
        return phone

    with closing(RunStore()) as store:
        store.begin(STARTER)
        grid = InProcessGrid(client_app(phone_of), len(season.cameras))
        grid.serve(server_app(store, _Daily(season)))
    return list(played.values())


def _numbers(device: Contributor, query: Query, own: Examples) -> np.ndarray:
    """Of its contribution, before they are hidden, in units of the noise."""
    tapped = []

    def tap(numbers: np.ndarray) -> np.ndarray:
        tapped.append(numbers / NOISE_SD)
        return numbers

    device.contribution(query, own, tap)
    return tapped[0]


def held(season: Season, camera: Camera, lens: int | None, day: int) -> Examples:
    photos = _examples(season, camera.station, lens)
    return photos.where(season.held(camera, photos.day - 1, day))


@lru_cache(500)
def _examples(season: Season, station: int, lens: int | None) -> Examples:
    photos = season.photos(station, lens)
    days = photos["day"].to_numpy() + 1
    rows = STARTER.spec.inputs.scaled(photos.to_dict("records"))
    return Examples(rows, photos["pm25"].to_numpy(), days, days % MEMBERS, np.zeros_like(days))


def replayed(season: Season, played: Sequence[Played], camera: Camera, lens: int | None) -> Replay:
    """What a device's own code makes of that camera's photos, before any noise."""
    notes, found = StateNotes(), {}
    for one in played:
        if one.day >= camera.first_day and one.day not in camera.paused:
            device = Contributor(notes, DEVICE_EPSILON, Random(one.day), adds_own_noise=True)
            found[one.day] = _numbers(device, one.query, held(season, camera, lens, one.day))
    return found


def expectation(season: Season, played: Sequence[Played]) -> Expected:
    """From the public record alone."""
    of_camera = cache(lambda camera: replayed(season, played, camera, None))
    sizes = {one.day: one.query.size - 1 for one in played}
    return lambda camera, day: of_camera(camera).get(day, np.zeros(sizes[day]))


def seen(
    played: Sequence[Played], sent: Sequence[Replay], observer: str, rng: np.random.Generator
) -> list[Seen]:
    """What one of `OBSERVERS` would have, if each camera's numbers were those in `sent`."""
    found = []
    for one in played:
        numbers = {n: own[one.day] for n, own in enumerate(sent) if one.day in own}
        sums = [([n], own) for n, own in numbers.items()]
        variance = 1.0
        if observer != OWN_NOISE:
            sums, terms = [([*numbers], sum(numbers.values()))], one.query.terms
            adding = {SERVER: terms.threshold, HELPER: terms.threshold - 1, EXACT: 0}[observer]
            variance = adding * terms.helper_variance / NOISE_SD**2
        found += [
            Seen(one.day, members, total + rng.normal(0, variance**0.5, len(total)))
            for members, total in sums
        ]
    return found


def best_possible(replays: Sequence[Replay], noise_sd: float = 1) -> float:
    """How often the best of all observers picks the true one of a camera's `replays`.

    It is told everything but the guess and the least noise that a contribution ever has: all the
    other cameras' numbers, the lens's errors, and even which photos were drawn.
    """
    sent = np.array([np.concatenate([*one.values()]) for one in replays]) / noise_sd
    overlaps = sent @ sent.T
    # The log likelihood of each guess, for each truth and each draw of the noise.
    noise = np.random.default_rng(0).normal(size=(5000, sent.shape[1])) @ sent.T
    likelihoods = overlaps - overlaps.diagonal() / 2 + noise[:, None]
    return float(np.mean(likelihoods.argmax(axis=2) == np.arange(len(replays))))
