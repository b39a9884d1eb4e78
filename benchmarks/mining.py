"""Accuracy and time of `mine`. The rules were written from errors in the development half of each set only."""

import hashlib
import os

import pandas as pd
from harness import Bench, run_parts, show, timed_command

import lesionary
from lesionary.ontology.terms import Ontology, Term
from lesionary.text.miner import Miner

CHEST = "reports/chest-findings.csv"
SETS = {"reports/openi.csv": CHEST, "reports/lesion-descriptions.csv": "deeplesion/lesion_ontology_181022.xlsx"}


def is_held_out(ids: pd.Series) -> pd.Series:
    return ids.map(lambda text: hashlib.sha256(text.encode()).digest()[0] % 2 == 1)


def scores(what: str, found: pd.Series, expected: pd.Series, held_out: pd.Series) -> dict[str, object]:
    """Micro F1 of two columns of lists."""
    ours, theirs = (column.map(lambda cell: set(filter(None, cell.split("|")))) for column in (found, expected))
    counts = pd.DataFrame([(len(a & b), len(a), len(b)) for a, b in zip(ours, theirs, strict=True)], index=found.index)
    row: dict[str, object] = {"what": what}
    for name, part in {"development": counts[~held_out], "held out": counts[held_out], "whole": counts}.items():
        hits, called, true = part.sum()
        row[f"F1, {name}"] = f"{2 * hits / (called + true):.3f}"
    return row | {"precision": f"{hits / called:.3f}", "recall": f"{hits / true:.3f}"}


def negex_kit(place: Bench) -> pd.DataFrame:
    kit = pd.read_csv(place.data / "reports/negex-test-kit.tsv", sep="\t", dtype=str, keep_default_na=False)
    return kit.iloc[:, :4].set_axis(["id", "term", "sentence", "relation"], axis=1)


def accuracy(place: Bench) -> None:
    rows = []
    for name, ontology in SETS.items():
        for hedges in (False, True):
            tags = lesionary.mine(
                place.data / name, ontology=place.data / ontology, hedge_alternatives=hedges, quiet=True
            ).tags
            what = name + " --hedge-alternatives" * hedges
            rows.append(scores(what, tags["tags"], tags["expected_tags"], is_held_out(tags["case_id"])))
            if not hedges:  # The paper trains on both.
                both = tags["tags"] + "|" + tags["uncertain_tags"]
                rows.append(
                    scores(f"{name}, with uncertain", both, tags["expected_tags"], is_held_out(tags["case_id"]))
                )
    kit = negex_kit(place)
    negated = kit.apply(
        lambda row: "x" * bool(Miner(Ontology(terms=(Term(name=row.term),))).mine(row.sentence).negated_tags), axis=1
    )
    expected = kit["relation"].map(lambda relation: "x" * (relation == "Negated"))
    rows.append(scores("NegEx kit, negation", negated, expected, is_held_out(kit["id"])))
    show("Rules", rows)


def network(place: Bench) -> None:
    out = place.out / "negex.model"
    result = lesionary.train_relations(negex_kit(place), out=out, skip_bad=True, cache=place.out / "cache", quiet=True)
    show(
        "NegEx kit, a held-out fifth of the sentences; irrelevant is negated", result.scores.round(3).to_dict("records")
    )
    print(*result.notes, sep="\n")


def speed(place: Bench) -> None:
    reports, rows = place.table("reports/openi.csv"), []
    for copies in (1, 10):
        path = place.out / f"reports-{copies}.csv"
        pd.concat([reports] * copies).to_csv(path, index=False)
        before = sum(os.times()[2:4])
        seconds, megabytes = timed_command(
            "mine", path, "--ontology", place.data / CHEST, "-o", place.out / "tags.csv", "-q"
        )
        cpu = f"{sum(os.times()[2:4]) - before:.1f}"
        rows.append(
            {"reports": copies * len(reports), "seconds": f"{seconds:.1f}", "CPU": cpu, "peak MB": round(megabytes)}
        )
    show("Whole process", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"accuracy": accuracy, "network": network, "speed": speed})
