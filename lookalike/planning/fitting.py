"""Fits every part that has its input, and prices the date's offers into blocks of users."""

import copy
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from lookalike.config.sizes import Amount, Size
from lookalike.data.bundles import Folder, Part, part
from lookalike.data.campaigns import Campaign, CampaignTable
from lookalike.data.logs import ALWAYS
from lookalike.data.store import Manifest
from lookalike.data.visits import ranges_met
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.expansion import expansion
from lookalike.pipeline.features import features
from lookalike.pipeline.stored_users import shards_of
from lookalike.planning import attributes, supply
from lookalike.planning.arms import Arms, arms_of
from lookalike.planning.feedback import discount_of, feedback_of, viewings
from lookalike.planning.offers import depth_of, offers_of, scale_of
from lookalike.planning.past import Outcome, outcome_of, window_before
from lookalike.planning.placements import Placements, placements_of
from lookalike.planning.pricing import Pricing, Shard, Source
from lookalike.planning.rates import fit_rates
from lookalike.planning.terms import Terms, settings_of, terms_of

BLOCK_OFFERS = 1_200_000
"""What one task allocates. It is fixed, so that memory, shards and engine change no plan."""


@dataclass(frozen=True)
class Priced:
    pricing: Pricing
    arms: Arms
    placements: Placements
    outcomes: dict[str, Outcome | None]
    """What each scorer's probabilities were learnt from."""
    blocks: list[list[Part]]
    offered: np.ndarray
    """Blocks × campaigns."""


def price(cutoff: Cutoff, audience: Manifest, folder: Folder) -> Priced:
    plan, terms = settings_of(cutoff), terms_of(cutoff, audience)
    segment = None
    if plan.explore.segment:
        segment = attributes.attribute(cutoff, plan.explore.segment, "plan.explore.segment", 1000)
    prices = attributes.prices_of(cutoff, plan.price) if plan.price else None
    feedback = feedback_of(cutoff, segment)
    arms, placements = arms_of(cutoff, terms, feedback, segment), placements_of(cutoff, terms, feedback)
    scorers, source_of = arms.sources(audience["scorer"])
    outcomes = {name: outcome_of(window_before(cutoff), name) for name in scorers}
    sources, rankings = _sources(cutoff, audience, terms, outcomes, discount_of(feedback))
    own, each = placements.by_arm("conversion_rate", terms.names, arms.names)
    pricing = Pricing(
        as_of=str(cutoff.as_of),
        terms=terms,
        sources=sources,
        source_of=source_of,
        shares=arms.shares,
        segment=segment,
        hierarchy=attributes.hierarchy_of(cutoff, plan.rates.hierarchy),
        discount=discount_of(feedback),
        # A scorer's own curve already holds its quality.
        lifts=np.ones(each.shape) if arms.scorers else np.nan_to_num(each / own[:, None], nan=1),
        click_rates=placements.by_arm("click_rate", terms.names, arms.names),
        views_per_user=plan.rates.views_per_user,
        prices=prices,
        forecast=supply.forecast_of(cutoff),
        forgotten=cutoff.space.forgotten,
        explored=plan.explore.users,
    )
    return Priced(pricing, arms, placements, outcomes, *_blocks(cutoff, folder, pricing, rankings))


def _sources(
    cutoff: Cutoff,
    audience: Manifest,
    terms: Terms,
    outcomes: dict[str, Outcome | None],
    discount: np.ndarray,
) -> tuple[list[Source], list[Manifest]]:
    """Each scorer's audience and then, where users are explored, each one's outsiders."""
    explored, scale = settings_of(cutoff).explore.users, scale_of(audience, terms.names)
    kept = np.ceil((1 - explored) * terms.ranks)
    top, bottom = depth_of(np.ones(len(kept)), scale), depth_of(kept + 0.25, scale)
    sources = [
        Source(fit_rates(cutoff, terms.names, past, discount), top, bottom) for past in outcomes.values()
    ]
    rankings = [audience if name == audience["scorer"] else expansion(cutoff, name) for name in outcomes]
    if explored:
        sources += [source._replace(outsiders=True) for source in sources]
        rankings += [expansion(_twice_as_deep(cutoff), name) for name in outcomes]
    return sources, rankings


def _twice_as_deep(cutoff: Cutoff) -> Cutoff:
    def deeper(campaign: Campaign) -> Campaign:
        size = Size.parse(campaign.shape.size)
        last = size.stops[-1]
        stop = Amount(min(2 * last.value, Decimal(100)) if last.percent else 2 * last.value, last.percent)
        changes: dict[str, Any] = {"size": str(Size((stop,), size.start))}
        return replace(campaign, shape=campaign.shape.model_copy(update=changes))

    space, table = copy.copy(cutoff.space), CampaignTable(deeper(cutoff.campaigns.default).shape)
    table.update({name: deeper(campaign) for name, campaign in cutoff.campaigns.items()})
    space.campaigns = table
    return replace(cutoff, space=space)


def _blocks(
    cutoff: Cutoff, folder: Folder, pricing: Pricing, rankings: list[Manifest]
) -> tuple[list[list[Part]], np.ndarray]:
    users, names = shards_of(cutoff.store, features(cutoff)), pricing.terms.names
    count, blocks = len(users), max(1, -(-int(pricing.terms.members.sum()) // BLOCK_OFFERS))
    offers = zip(*(offers_of(cutoff, folder, ranking, names, count) for ranking in rankings), strict=True)
    logs = (cutoff.slices(cutoff.log(name), ALWAYS, count) for name in ("users", "suppressions"))
    shards = list(map(Shard, users, map(list, offers), *logs, viewings(cutoff, count)))
    totals = cutoff.engine.map_sum(pricing.promises, shards)[1] if pricing.explored else np.zeros(0)
    met = [ranges_met(shard, count, blocks) for shard in range(count)]
    written = cutoff.engine.map(
        partial(pricing.write, folder, blocks, totals), list(zip(shards, met, strict=True))
    )
    parts: list[list[Part]] = [[] for _ in range(blocks)]
    offered = np.zeros((blocks, len(names)), np.int64)
    for own, (bundle, counts) in zip(met, written, strict=True):
        offered[own] += counts
        for index, block in enumerate(own):
            parts[block].append(part(bundle, index))
    return parts, offered
