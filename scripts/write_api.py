"""Write the generated parts of docs/api.md from the docstrings and signatures of the public names.

Each part lies between `<!-- name -->` and `<!-- end -->`. The rest of the page is written by hand.
"""

import inspect
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from numpydoc.docscrape import NumpyDocString

import survmark as sm
from survmark.analyses.keywords import SHARED

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
COMMON = {p.name: p for p in NumpyDocString(f"Parameters\n----------{SHARED}")["Parameters"]}

# Members that only the package's own modules use, by the class that introduces them.
INTERNAL = {
    "Cohort": {
        "n_causes", "fingerprint", "simulated", "with_data", "recoded_as_fitted", "guard",
        "outcome_columns", "outcome_gaps", "outcome_settings", "label", "with_limits_read",
        "shown_settings", "sampled", "refuse_split_patients", "with_visits", "restarted",
        "with_only",
    },
    "Scenario": {"even_points", "subjects_at", "cohort_at", "as_cohort", "on_grid"},
    "Score": {"columns", "name", "prepare", "describe", "check", "spelled_for", "recoded_columns"},
    "Settings": {
        "to_schema", "refuse_imputation", "prepare_encoded", "prepare_imputed", "auxiliary_values",
        "design", "check_horizons", "check_entry",
    },
    "Impute": {"of"},
    "FittedModel": {
        "of", "fingerprint", "ranges", "without_rows", "shareable", "withheld", "parse_horizons",
        "recoded", "filling_gaps", "characteristics", "contrasts",
    },
    "Points": {"beside"},
    "LassoCox": {"adds_to", "panel"},
    "FittedCox": {"bound_to"},
    "FittedLassoCox": {"residuals", "ph_test"},  # inherited, and refused
    "Published": {"parts", "design", "survival", "survival_at", "score_of", "risk_interval"},
    "Updated": {"added", "changes", "strata", "regression", "from_schema", "original_columns"},
}  # fmt: skip


def public_members(public):
    """A class's methods and properties for users, each as the nearest class that documents it."""
    if not inspect.isclass(public):
        return {}
    classes = [base for base in public.__mro__ if base.__module__.startswith("survmark")]
    internal = set().union(*(INTERNAL.get(base.__name__, ()) for base in classes))
    members = {}
    for base in reversed(classes):
        for name, member in vars(base).items():
            wanted = is_property(member) or inspect.isroutine(member)
            if wanted and not name.startswith("_") and name not in internal:
                members[name] = member if member.__doc__ else members.get(name, member)
    return {name: getattr(member, "__func__", member) for name, member in members.items()}


def is_property(member):
    return isinstance(member, property | cached_property)


def parse(documented):
    return NumpyDocString(inspect.cleandoc(documented.__doc__ or ""))


def part_of(public):
    """The part of the page on which a name stands."""
    module = public.__module__
    if module == "survmark.errors":
        return "errors"
    if public is sm.calculator:
        return "fitted"
    if module.startswith("survmark.models"):
        return "scores" if is_called_by_users(public) else "fitted"
    if not is_called_by_users(public):
        return "results"
    if module.startswith("survmark.analyses") and public is not sm.check:
        return "simulation" if "simulation" in module else "analyses"
    return "data"


def is_called_by_users(public):
    """Whether it is a function, or a class whose constructor is documented."""
    return not inspect.isclass(public) or bool(parse(public)["Parameters"])


def call(name, function, without=()):
    """The signature without annotations, and `without` some keywords."""
    plain = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
        and not (parameter.kind == parameter.KEYWORD_ONLY and parameter.name in without)
    ]
    return f"`{name}{inspect.Signature(plain)}`"


def text(lines):
    return " ".join(line.strip() for line in lines)


def table(header, rows):
    """A Markdown table, or nothing if it has no rows."""
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in row)} |" for row in lines)


def parameter_table(parameters):
    rows = [(f"`{p.name}`", p.type, text(p.desc)) for p in parameters]
    return table(("Argument", "Type", "Meaning"), rows)


def returned(doc):
    return " ".join(f"Returns `{value.type}`: {text(value.desc)}" for value in doc["Returns"])


def entry(name, public, first_shown):
    """One name's paragraphs. `first_shown` maps each member already on the page to its class."""
    doc = parse(public)
    common = [p.name for p in doc["Parameters"] if p == COMMON.get(p.name)]
    paragraphs = [f"### `{name}`"]
    if is_called_by_users(public):
        paragraphs.append(call(name, public, without=common))
    paragraphs.append(text(doc["Summary"]))
    paragraphs.append(parameter_table(p for p in doc["Parameters"] if p.name not in common))
    if keywords := [k for k in common if k not in ("cohort", "scores", "horizons")]:
        paragraphs.append(f"[Common keywords](#common-keywords): `{', '.join(keywords)}`.")
    paragraphs.append(returned(doc))

    rows = [(f"`.{a.name}`", text(a.desc)) for a in doc["Attributes"]]
    repeated = defaultdict(list)
    for label, member in public_members(public).items():
        if (owner := first_shown.setdefault(member, name)) != name:
            repeated[owner].append(f"`.{label}`")
            continue
        own = parse(member)
        usage = f"`.{label}`" if is_property(member) else call(f".{label}", member)
        rows.append((usage, f"{text(own['Summary'])} {returned(own)}".strip()))
    paragraphs.append(table(("Member", "Meaning"), rows))
    paragraphs += [
        f"Also {', '.join(labels)}: see `{owner}`." for owner, labels in repeated.items()
    ]
    return "\n\n".join(filter(None, paragraphs))


def current_page():
    """The page with its generated parts written afresh."""
    parts, first_shown = defaultdict(list), {}
    parts["common"].append(parameter_table(COMMON.values()))

    def bases_first(name):
        public = getattr(sm, name)
        bases = [base for base in getattr(public, "__mro__", ())[1:] if base.__name__ in sm.__all__]
        lineage = [*(base.__name__.lower() for base in reversed(bases)), name.lower()]
        return name not in ("Cox", "Study"), lineage  # shared members are listed under these

    for name in sorted(sm.__all__, key=bases_first):
        public = getattr(sm, name)
        parts[part_of(public)].append(entry(name, public, first_shown))

    def fill(part):
        return "\n\n".join([f"<!-- {part[1]} -->", *parts[part[1]], "<!-- end -->"])

    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", fill, PAGE.read_text("utf-8"), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
