"""The Supervisor's rules for retries, hangs and backing off, on a simulated box of 8 cards with 16 jobs at once."""

import random
from collections import Counter

import pytest

from augsweep.orchestrator.execution.round import HUNG_SECONDS
from simulated_box import BROKEN, HANG, KILL, OUT_OF_MEMORY, Box, FakeJob, paper_jobs

EVERY_CARD = {str(card): 2 for card in range(8)}


@pytest.fixture
def run(tmp_path, monkeypatch):
    return lambda jobs=None, **box: Box(**box).run(jobs or paper_jobs(), tmp_path, monkeypatch)


def but(card):
    return {other: jobs for other, jobs in EVERY_CARD.items() if other != card}


def test_a_sound_box_is_kept_full_and_says_nothing(run):
    box = run()
    assert (len(box.attempts), len(box.finished), box.said, box.rounds) == (80, 80, [], 1)
    assert box.at(100) == box.at(1400) == EVERY_CARD
    assert box.now < 1.2 * sum(job.seconds for job in paper_jobs()) / 16


def test_the_longest_jobs_get_a_card_each(run):
    box = run([FakeJob("long", n, 900) for n in range(8)] + [FakeJob("short", n, 60) for n in range(30)])
    assert sorted(attempt.card for attempt in box.attempts if attempt.job.model == "long") == list(EVERY_CARD)


def test_a_model_that_raises_fails_alone_and_is_tried_once(run):
    box = run(fault=lambda job, _: ValueError("bad shape") if job.model == "inception" else None)
    assert Counter(box.failures.values()) == {"ValueError: bad shape.": 20}
    assert (len(box.attempts), len(box.finished)) == (80, 60)
    assert box.at(200) == box.at(500) == EVERY_CARD


@pytest.mark.parametrize("estimate", [200e9, 4e9])
def test_a_model_that_fits_on_no_card_fails_alone(run, estimate):
    box = run(paper_jobs(inception=estimate), fault=lambda job, _: OUT_OF_MEMORY if job.model == "inception" else None)
    [cause] = set(box.failures.values())
    assert "inception does not seem to fit in any GPU, even alone" in cause
    assert (len(box.failures), len(box.finished)) == (20, 60)
    assert box.at(400) == box.at(900) == EVERY_CARD


@pytest.mark.parametrize("card", ["0", "5"])
@pytest.mark.parametrize(
    ("trouble", "named"),
    [("full", "is filled by another program"), ("broken", "is broken"), ("sly", "passes its check")],
)
def test_one_bad_card_costs_only_itself(run, card, trouble, named):
    box = run(trouble=lambda which, _: trouble if which == card else None)
    assert (len(box.finished), box.failures) == (80, {})
    assert box.at(400) == box.at(1400) == but(card)
    assert any(sentence.startswith(f"GPU {card} {named}") for sentence in box.said)
    assert box.study.left_out_cards()[0].startswith(f"GPU {card} {named}")
    assert trouble == "sly" or len(box.attempts) == 80


@pytest.mark.parametrize("trouble", ["full", "broken"])
def test_a_card_that_fails_midway_is_left_out_and_used_again_within_minutes(run, trouble):
    box = run(trouble=lambda card, now: trouble if card == "5" and 300 < now < 900 else None)
    assert (len(box.finished), box.failures) == (80, {})
    assert (box.at(850), box.at(900 + 120)) == (but("5"), EVERY_CARD)
    assert "GPU 5 is usable again." in box.said and box.study.left_out_cards() == []


def test_a_cuda_error_is_retried_on_another_card(run):
    def once(job, box):
        is_first = sum(attempt.job == job for attempt in box.attempts) == 1
        return BROKEN if is_first and job.number % 7 == 0 else None

    box = run(fault=once)
    assert (len(box.finished), len(box.attempts)) == (80, 92)
    assert len({(attempt.job, attempt.card) for attempt in box.attempts}) == 92


def test_a_job_that_fails_on_every_card_is_blamed_and_no_card_is(run):
    box = run(fault=lambda job, _: BROKEN if (job.model, job.number) == ("resnet", 3) else None)
    assert [(job.model, job.number) for job in box.failures] == [("resnet", 3)]
    assert (len(box.finished), box.study.left_out_cards()) == (79, [])


def test_running_out_of_a_cards_memory_lowers_only_that_models_sharing(run):
    def when_shared(job, box):
        return OUT_OF_MEMORY if job.model == "inception" and box.at(box.now)[box.attempts[-1].card] > 1 else None

    box = run(fault=when_shared)
    assert (len(box.finished), box.failures, box.rounds) == (80, {}, 1)
    assert box.at(300) == dict.fromkeys(EVERY_CARD, 1)
    assert box.at(box.now - 400) == EVERY_CARD


def test_it_waits_while_other_programs_fill_every_card(run):
    box = run(trouble=lambda _, now: "full" if now < 1.2 * HUNG_SECONDS else None)
    assert (len(box.attempts), len(box.finished)) == (80, 80)


def test_it_gives_up_when_every_card_stays_broken(run):
    box = run(trouble=lambda _, now: "broken" if now > 100 else None)
    assert box.supervisor.gave_up.startswith("No GPU works any more. GPU 0 is broken")
    assert box.now < 3 * HUNG_SECONDS


@pytest.mark.parametrize(("hangs", "failed"), [(1, 0), (9, 1)])
def test_a_hung_job_is_tried_up_to_three_times_in_new_rounds(run, hangs, failed):
    def hanging(job, box):
        return HANG if job.number == 0 and box.rounds <= hangs else None

    box = run([FakeJob("model", n, 100) for n in range(10)], cards=0, fault=hanging)
    assert (len(box.finished), len(box.failures), box.rounds) == (10 - failed, failed, min(hangs + 1, 3))
    assert "It hung" in box.said[0]


def test_a_long_job_with_signs_of_life_is_not_taken_for_hung(run):
    box = run([FakeJob("model", 0, 3 * HUNG_SECONDS)])
    assert (len(box.finished), box.said) == (1, [])


def test_kills_lower_the_jobs_at_once_only_until_that_model_is_done(run):
    def when_crowded(job, box):
        return KILL if job.model == "inception" and box.at(box.now).total() > 4 else None

    box = run(cards=0, fault=when_crowded)
    assert (len(box.finished), box.failures) == (80, {})
    assert box.said[-2:] == [
        "Memory seems to have run out: going on with 4 at once.",
        "Going on with 8 jobs at once again.",
    ]
    assert (box.at(1000).total(), box.at(box.now - 300).total()) == (4, 8)


def test_a_fault_in_every_model_stops_the_sweep(run):
    jobs = sorted(paper_jobs(), key=lambda job: job.number)
    box = run(jobs, fault=lambda *_: FileNotFoundError("the cache"))
    assert "so the rest were not tried" in box.supervisor.gave_up and len(box.attempts) < 40


@pytest.mark.parametrize("seed", range(12))
def test_whatever_befalls_some_cards_every_job_finishes_once(run, seed):
    rng = random.Random(seed)
    spells = {
        str(card): (rng.choice(["full", "broken", "sly"]), began := rng.uniform(0, 1200), began + rng.uniform(50, 3000))
        for card in rng.sample(range(8), rng.randint(1, 6))
    }

    def trouble(card, now):
        kind, began, ended = spells.get(card, (None, 0, 0))
        return kind if began < now < ended else None

    box = run(trouble=trouble)
    assert Counter(attempt.job for attempt in box.finished) == Counter(paper_jobs())
    assert max(max(box.at(attempt.began).values()) for attempt in box.attempts) == 2
