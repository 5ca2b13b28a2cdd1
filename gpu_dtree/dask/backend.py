"""A backend for a worker that has only some of the columns, as in SLIQ.

Every worker runs the same growth loop on the same rows, so nodes and ids agree without being sent. For each
level, each worker searches its own columns. Then all learn:

1. each worker's best score for each node, and so the node's winner;
2. from the winner, the split's record, its categories, and a bit for each of the node's rows.

Only the winner could look a row's value up. So where a record or a category would name a row, it has the
bits of that row's value.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from gpu_dtree.arrays import Array, spans, to_host, values_per_pass
from gpu_dtree.backends.column_map import ColumnMap
from gpu_dtree.backends.cpu.sampling import shuffled_features
from gpu_dtree.backends.cpu.thresholds import split_bits
from gpu_dtree.backends.hashing import feature_rank, key_shift, tie_rank
from gpu_dtree.backends.protocol import Assembled, Backend, Categories, Found, Level, Records, Samples
from gpu_dtree.backends.random_split import RandomSplits
from gpu_dtree.backends.wrapper import BackendWrapper
from gpu_dtree.dask.exchange import Exchange
from gpu_dtree.dask.shares import Share
from gpu_dtree.dask.tasks import stop_if_abandoned
from gpu_dtree.data.features import MAX_COLUMNS
from gpu_dtree.data.table import Table
from gpu_dtree.params import GrowthParams
from gpu_dtree.records import NO_SPLIT, SplitRecords

_NEVER = np.iinfo(np.uint64).max


class _Block(NamedTuple):
    features: range
    """Their numbers in the whole table."""
    columns: Any
    """The inner backend's."""

    def has(self, features: np.ndarray) -> np.ndarray:
        return (self.features.start <= features) & (features < self.features.stop)

    def look_up(self, rows: np.ndarray, features: np.ndarray) -> None:
        """Where the feature is one of this block's, replace the row with the bits of its value."""
        if len(at := np.flatnonzero(self.has(features))):
            rows[at] = self.columns.values(rows[at], features[at] - self.features.start).view(np.int64)


class SharedColumns(NamedTuple):
    table: Table
    """With `map`, of all the workers' columns. It has no values."""
    map: ColumnMap
    blocks: list[_Block]
    n_batch_rows: int

    def values(self, rows: Array, features: Array) -> Array:
        return rows.view(np.float64)

    def batch_rows(self) -> int:
        return self.n_batch_rows


class _Best:
    """The best split of each node among this worker's columns so far. Only `goes_right` is on the device."""

    def __init__(self, xp: Any, level: Level) -> None:
        self.splits, self.tie = _no_splits(len(level.nodes)), np.zeros(len(level.nodes), np.int64)
        self.goes_right = xp.zeros(level.n_rows, bool)
        self.categories = np.empty((2, 0), np.int64)
        """The two arrays of `Categories`."""


class _Won(NamedTuple):
    """What a worker says of the nodes that it has won."""

    records: np.ndarray
    goes_right: np.ndarray
    """Packed bits."""
    categories: np.ndarray


class ColumnSharing(BackendWrapper):
    def __init__(self, inner: Backend, exchange: Exchange, share: Share, first_feature: int) -> None:
        super().__init__(inner)
        self._exchange, self._share, self._first_feature = exchange, share, first_feature
        self.traffic: list[tuple[int, int, int]] = []
        """For each level: its rows, its nodes, and the bytes that this worker sent."""

    def presort(self, table: Table, params: GrowthParams, samples: Samples) -> SharedColumns:
        """A GPU sorts the share as one block, for fewer launches and fewer spare columns."""
        blocks, first = [], self._first_feature
        for own in self._share.blocks if self.xp is np else [self._share.joined()]:
            stop_if_abandoned()
            features = range(first, first := first + own.n_columns)
            blocks.append(_Block(features, self.inner.presort(own, _params_of(features, params), samples)))
            self._share.page_out()
        n_columns = np.concatenate([np.bincount(block.columns.map.feature) for block in blocks])
        n_batch_rows = min(block.columns.batch_rows() for block in blocks)
        all_n_columns, all_n_batch_rows = zip(
            *self._exchange.all_gather((n_columns, n_batch_rows)), strict=True
        )
        column_map = ColumnMap(table, params, n_missing=np.concatenate(all_n_columns) - 1)
        column_map.any_missing = True  # a feature with one column may have missing values too
        for block in blocks:
            block.columns.map.n_ranked = len(column_map)
        return SharedColumns(table, column_map, blocks, min(all_n_batch_rows))

    def partition(self, columns: SharedColumns, level: Level) -> SharedColumns:
        blocks = [_Block(features, self.inner.partition(own, level)) for features, own in columns.blocks]
        return columns._replace(blocks=blocks)

    def sample_features(self, columns: SharedColumns, level: Level) -> np.ndarray:
        """Features of the whole table, on the host. `best_split` replaces a sample that is constant."""
        keys, n_features = to_host(level.nodes.key), columns.table.n_columns
        sample = np.empty((len(keys), level.nodes.params.max_features or n_features), np.int32)
        for nodes in spans(len(keys), values_per_pass(np) // n_features):
            sample[nodes] = shuffled_features(keys[nodes], n_features)[:, : sample.shape[1]]
        return sample

    def best_split(self, columns: SharedColumns, level: Level, sample: np.ndarray | None) -> Found:
        best, sent_before = _Best(self.xp, level), self._exchange.bytes_sent
        winner = self._elect(columns, level, sample, best)
        if sample is not None and len(stuck := np.flatnonzero(winner < 0)):
            first = self._first_varying(columns, level, stuck)
            substitutes = np.full((len(sample), 1), -1, np.int32)
            substitutes[stuck, 0] = np.where((sample[stuck] == first[:, None]).any(axis=1), -1, first)
            if (substitutes >= 0).any():
                winner = self._elect(columns, level, substitutes, best)
        found = self._announce(columns, level, best, winner)
        self.traffic.append((level.n_rows, len(level.nodes), self._exchange.bytes_sent - sent_before))
        return found

    def _elect(
        self, columns: SharedColumns, level: Level, sample: np.ndarray | None, best: _Best
    ) -> np.ndarray:
        """Update `best`, and return the rank of the worker that has each node's best split, or -1."""
        for block in columns.blocks:
            stop_if_abandoned()
            if sample is None or block.has(sample).any():
                self._search(block, level, sample, best)
        scores, ties = map(
            np.stack, zip(*self._exchange.all_gather((best.splits.score, best.tie)), strict=True)
        )
        return np.where(scores.max(axis=0) >= 0, np.lexsort((ties, -scores), axis=0)[0], -1)

    def _search(self, block: _Block, level: Level, sample: np.ndarray | None, best: _Best) -> None:
        """Let the block's splits replace those that they beat. Ties go as they would in the whole table."""
        xp = self.xp
        candidates = None if sample is None else xp.asarray(_candidates(block, sample))
        with _shifted_keys(level, self._key_shift(block.features.start)):
            found = self.inner.best_split(block.columns, level, candidates)
        splits = SplitRecords(to_host(found.splits.words))
        is_split, feature = splits.feature >= 0, splits.feature + block.features.start
        splits.feature[:], tie = feature, self._tie_rank(block, level, sample, feature)
        if sample is not None:
            is_split &= block.has(sample).any(axis=1)
        wins = is_split & (
            (splits.score > best.splits.score) | (splits.score == best.splits.score) & (tie < best.tie)
        )
        best.splits.words[wins], best.tie[wins] = splits.words[wins], tie[wins]
        best.goes_right = xp.where(xp.asarray(wins).take(level.node), found.goes_right, best.goes_right)
        best.categories = _of_nodes(best.categories, ~wins)
        if found.categories is not None:
            categories = np.stack([to_host(array) for array in found.categories])
            best.categories = np.hstack([best.categories, _of_nodes(categories, wins)])

    def _key_shift(self, first_feature: int) -> np.uint64:
        """Gives a block's features the random numbers that they have in the whole table."""
        return key_shift(first_feature)

    def _tie_rank(
        self, block: _Block, level: Level, sample: np.ndarray | None, feature: np.ndarray
    ) -> np.ndarray:
        """Of each node's feature. Among equal scores, the least wins."""
        if sample is not None:
            return (sample == feature[:, None]).argmax(axis=1)
        if level.nodes.params.random_ties:
            return tie_rank(to_host(level.nodes.key), feature, feature, block.columns.map.n_ranked)
        return feature

    def _first_varying(self, columns: SharedColumns, level: Level, nodes: np.ndarray) -> np.ndarray:
        """For each of `nodes`, the first feature in its random order that varies in it, or -1."""
        keys, first = to_host(level.nodes.key)[nodes], np.full(len(nodes), _NEVER)
        for block in columns.blocks:
            features = np.array(block.features, np.uint64)
            for some in spans(len(nodes), 16 * values_per_pass(np) // len(features)):
                varies = to_host(self.inner.varying_features(block.columns, level, nodes[some]))
                order = feature_rank(keys[some, None], features) << np.uint64(32) | features
                first[some] = np.minimum(first[some], order.min(axis=1, where=varies, initial=_NEVER))
        return np.min(self._exchange.all_gather(first), axis=0).astype(np.int32)

    def _announce(self, columns: SharedColumns, level: Level, best: _Best, winner: np.ndarray) -> Found:
        """Tell the others of this worker's winning splits, and put all the winners together."""
        xp, node, is_own = self.xp, level.node, winner == self._exchange.rank
        own, categories = SplitRecords(best.splits.words[is_own]), _of_nodes(best.categories, is_own)
        for block in columns.blocks:
            self._look_up_splits(block, own)
            block.look_up(categories[1], best.splits.feature[categories[0] >> 1])
            self._share.page_out()
        bits = to_host(xp.packbits(best.goes_right[xp.asarray(is_own).take(node)]))
        all_won = self._exchange.all_gather(_Won(own.words, bits, categories))

        splits, sizes = _no_splits(len(winner)), to_host(level.nodes.n_rows)
        starts, first_bit, n_bits = np.cumsum(sizes) - sizes, np.zeros(len(winner), np.int64), 0
        for rank, won in enumerate(all_won):
            nodes = np.flatnonzero(winner == rank)
            splits.words[nodes] = won.records
            first_bit[nodes] = n_bits + np.cumsum(sizes[nodes]) - sizes[nodes]
            n_bits += 8 * len(won.goes_right)
        goes_right = best.goes_right
        if n_bits:  # a node that has no split reads any bits
            places = xp.asarray((first_bit - starts).astype(np.int32)).take(node)
            places += xp.arange(level.n_rows, dtype=np.int32)
            packed = xp.asarray(np.concatenate([won.goes_right for won in all_won]))
            goes_right = xp.unpackbits(packed).view(bool).take(xp.minimum(places, n_bits - 1))
        found = Found(SplitRecords(xp.asarray(splits.words)), goes_right)
        if not len(columns.map.nominal_columns):
            return found
        return found._replace(
            categories=Categories(*map(xp.asarray, np.hstack([won.categories for won in all_won])))
        )

    def _look_up_splits(self, block: _Block, splits: SplitRecords) -> None:
        for rows in splits.row_below, splits.row_above, splits.row_outer:
            block.look_up(rows, splits.feature)


class RandomColumnSharing(ColumnSharing):
    """For `RandomSplits`, which has its own random numbers, and values in its records already."""

    def assemble(self, columns: SharedColumns, records: Records) -> Assembled:
        return cast(RandomSplits, self.inner).inner.assemble(columns, records)

    def _key_shift(self, first_feature: int) -> np.uint64:
        return key_shift(-first_feature)  # `split_bits` inverts the key

    def _tie_rank(
        self, block: _Block, level: Level, sample: np.ndarray | None, feature: np.ndarray
    ) -> np.ndarray:
        """The greatest low 32 bits win, and then the last candidate."""
        place = feature if sample is None else super()._tie_rank(block, level, sample, feature)
        bits = split_bits(to_host(level.nodes.key), feature).astype(np.uint32)
        return -(bits.astype(np.int64) * MAX_COLUMNS + place)

    def _look_up_splits(self, block: _Block, splits: SplitRecords) -> None:
        block.columns.move_to_group_ends(splits, block.features.start)


def _params_of(features: range, params: GrowthParams) -> GrowthParams:
    return replace(
        params,
        max_features=params.max_features and min(params.max_features, len(features)),
        monotonic_cst=params.monotonic_cst and params.monotonic_cst[features.start : features.stop],
    )


def _candidates(block: _Block, sample: np.ndarray) -> np.ndarray:
    """The block's columns among each node's sample, in order. The last of them, or any, fills the row."""
    inside = block.has(sample)
    counts, order = inside.sum(axis=1, keepdims=True), np.argsort(~inside, axis=1, kind="stable")
    order = np.take_along_axis(order, np.minimum(np.arange(counts.max()), counts - 1), axis=1)
    features = np.take_along_axis(np.where(inside, sample - block.features.start, 0), order, axis=1)
    return block.columns.map.candidates(features)


@contextmanager
def _shifted_keys(level: Level, shift: np.uint64) -> Iterator[None]:
    keys = level.nodes.key
    keys += shift
    yield
    keys -= shift


def _no_splits(count: int) -> SplitRecords:
    splits = SplitRecords(np.zeros((count, SplitRecords.WIDTH), np.int64))
    splits.feature[:], splits.score[:] = -1, NO_SPLIT
    return splits


def _of_nodes(categories: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return categories[:, wanted[categories[0] >> 1]]
