"""The verdict: which system to ship, if any is usable, and whether the difference is significant."""

from dataclasses import dataclass
from typing import Any

from longtail.evaluation.significance import SIGNIFICANCE_LEVEL

_MIN_SPEED_RATIO = 1.5  # a smaller speed-up does not affect the verdict
_SIGNIFICANCE_LABELS = {1: "significantly higher", 0: "not significantly different", -1: "significantly lower"}

Results = dict[str, Any]


def format_verdict(tests: list[Results], names_are_roles: bool = False) -> str:
    """Return the verdict on the first of `tests`, between its `against` system and the best of the others.

    Args:
        tests: The result of `Comparison.compare_systems` for each test set, with its `name`.
        names_are_roles: Whether the system names are the roles of a run, such as "student".
    """
    return _VerdictFormatter(tests[0], tests[1:], names_are_roles).format_verdict()


@dataclass(frozen=True)
class _VerdictFormatter:
    test: Results
    other_tests: list[Results]
    names_are_roles: bool

    def format_verdict(self) -> str:
        systems, baseline = self.test["systems"], self.test["against"]
        # In a run with a baseline, the teacher is only an upper bound for the two students.
        candidates = [name for name in systems if name != baseline and not (self.names_are_roles and name == "teacher")]
        usable_candidates = [name for name in candidates if systems[name]["usable"]]
        best_candidate = max(usable_candidates, key=lambda name: _get_rank_key(systems[name]), default=None)
        if not systems[baseline]["usable"]:
            if best_candidate is None:
                return self._format_all_unusable([baseline, *candidates])
            return self._format_only_usable(best_candidate, [baseline])
        if best_candidate is not None:
            return self._format_comparison(baseline, best_candidate)
        if candidates:
            return self._format_only_usable(baseline, candidates)
        scores = f"{self._format_name(baseline)} scores {_format_scores(systems[baseline])}"
        return f"There is nothing to compare with: on {self.test['name']}, {scores}."

    def _format_all_unusable(self, names: list[str]) -> str:
        headline = {1: "Not usable", 2: "Neither is usable"}.get(len(names), "None is usable")
        reasons = "; ".join(map(self._format_shortfall, names))
        usable_names = [name for name, system in self.test["systems"].items() if system["usable"]]
        remark = "".join(f" Only {self._format_name(name)} is usable." for name in usable_names)
        return f"{headline}: on {self.test['name']}, {reasons}.{remark}"

    def _format_only_usable(self, winner: str, unusable_names: list[str]) -> str:
        scores = _format_scores(self.test["systems"][winner])
        reasons = "; ".join(map(self._format_shortfall, unusable_names))
        return f"Ship {self._format_name(winner)}: on {self.test['name']}, it scores {scores}. Not usable: {reasons}."

    def _format_shortfall(self, name: str) -> str:
        system = self.test["systems"][name]
        return (
            f"{self._format_name(name)} scores {system['chrf']:.1f} chrF,"
            f" where a translation needs at least {system['usable_chrf']:.1f}"
        )

    def _format_comparison(self, baseline: str, candidate: str) -> str:
        systems = self.test["systems"]
        # Each sign is 1 if the candidate is ahead, -1 if the baseline is, and 0 for a tie.
        bleu_sign = _get_significant_sign(systems[candidate], "bleu")
        alf_sign = _get_significant_sign(systems[candidate], "alf")
        speeds = {name: systems[name].get("sentences_per_second", 1) for name in (baseline, candidate)}
        speed_ratio = speeds[candidate] / speeds[baseline]
        speed_sign = (speed_ratio >= _MIN_SPEED_RATIO) - (speed_ratio <= 1 / _MIN_SPEED_RATIO)
        score_sign = 1 if systems[candidate]["bleu"] > systems[baseline]["bleu"] else -1
        winner_sign = bleu_sign or alf_sign or speed_sign or score_sign
        winner, loser = (candidate, baseline) if winner_sign == 1 else (baseline, candidate)
        winner_label, loser_label = self._format_name(winner), self._format_name(loser)

        advice = f"Ship {winner_label}"
        speed_up = f"{max(speed_ratio, 1 / speed_ratio):.1f} times as fast"
        if alf_sign == -winner_sign:
            advice += f" for BLEU, or {loser_label} for rare words"
        elif speed_sign == winner_sign:
            advice += f", which is {speed_up}"
        elif speed_sign:
            advice += f" for quality, or {loser_label} to be {speed_up}"

        subject = winner_label if -winner_sign in (alf_sign, speed_sign) else "it"
        scores = f"{_format_scores(systems[winner])} against {_format_scores(systems[loser])} for {loser_label}"
        significance = _format_significance(systems[candidate], winner_sign)
        text = f"{advice}: on {self.test['name']}, {subject} scores {scores}; {significance}."
        reversed_tests = [
            test["name"]
            for test in self.other_tests
            if _get_significant_sign(test["systems"][candidate], "bleu") == -winner_sign
        ]
        if reversed_tests:
            text += f" On {' and '.join(reversed_tests)}, however, {loser_label} has the significantly higher BLEU."
        return text

    def _format_name(self, name: str) -> str:
        return f"the {name}" if self.names_are_roles else name


def _get_rank_key(system: Results) -> tuple[float, ...]:
    """Rank by a significant BLEU difference, then by a significant ALF difference, then by BLEU."""
    bleu_sign = _get_significant_sign(system, "bleu")
    tie_breaker = system["bleu"] if bleu_sign else _get_significant_sign(system, "alf")
    return bleu_sign, tie_breaker, system["bleu"]


def _get_significant_sign(system: Results, metric: str) -> int:
    """Return the sign of the difference from the baseline in `metric`, or 0 if it is not significant."""
    difference = system["differences"].get(metric)
    if not difference or difference["p"] >= SIGNIFICANCE_LEVEL:
        return 0
    return 1 if sum(difference["interval"]) > 0 else -1


def _format_significance(candidate: Results, winner_sign: int) -> str:
    clauses = []
    for metric, metric_label in (("bleu", "BLEU"), ("alf", "accuracy on rare words")):
        if metric in candidate["differences"]:
            p_value = candidate["differences"][metric]["p"]
            digits = 3 if p_value < 0.1 else 2
            label = _SIGNIFICANCE_LABELS[winner_sign * _get_significant_sign(candidate, metric)]
            clauses.append(f"its {metric_label} is {label} (p = {p_value:.{digits}f})")
    return ", and ".join(clauses)


def _format_scores(system: Results) -> str:
    alf = "" if system["alf"] is None else f" and {system['alf']:.1f} ALF"
    return f"{system['bleu']:.1f} BLEU{alf}"
