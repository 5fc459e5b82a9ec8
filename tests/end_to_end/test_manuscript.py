"""The main part of a study's page, and the Word file that is made from the same document."""

import io
import re
import warnings
import zipfile
from dataclasses import replace
from functools import cache
from itertools import takewhile

import docx
import numpy as np
import pytest

import survmark as sm
from survmark.report.document import (
    Document,
    Heading,
    Items,
    Notice,
    Paragraph,
    Plot,
    Table,
    exhibit_names,
)
from survmark.report.evaluation import study_page
from survmark.report.word import to_word

HOSTILE = "<script>alert(1)</script> & {} </w:t>"
LABELS = {"bili": "Bilirubin (mg/dL)", "age": "Age (years)", "status": "Death or transplant"}
QUICK = {"n_resamples": 12, "rng": 1}
NUMBER = re.compile(r"-?\d(?:[\d,]*\d)?(?:\.\d+)*")


def pbc(rows=slice(None), **settings):
    data = sm.load_dataset("pbc")[rows].assign(site=lambda d: d["id"] % 4)
    settings = {"event_values": [1, 2], "labels": LABELS, "time_unit": "days"} | settings
    return sm.Cohort(data, time="time", event="status", **settings)


def one_marker():
    scores = [sm.Cox("age + sex + C(edema)"), sm.Cox("age + sex + C(edema) + log2(bili)")]
    return sm.evaluate(pbc(), scores, "60m", thresholds=[0.1, 0.3], **QUICK)


def competing():
    cohort = pbc(event_values=2, competing_values=1, where="age > 30", labels={"chol": HOSTILE})
    scores = {"old": sm.Cox("rcs(age, 3)"), "new": sm.Cox("rcs(age, 3) + log(chol)")}
    return sm.evaluate(cohort, scores | {"bili": "bili"}, ["18m", "5y"], by="sex", **QUICK)


def external():
    model = sm.Cox("age + log2(bili)").fit(pbc(slice(250)))
    return sm.evaluate(pbc(slice(250, None)), model, 1826, **QUICK)


def imputed():
    scores = {"old": sm.Cox("age"), "new": sm.Cox("age + log2(copper)")}
    return sm.evaluate(pbc(), scores, "5y", impute=sm.Impute(m=2), **QUICK)


def panel():
    cohort = sm.Cohort(sm.load_dataset("transbig"), time="time", event="metastasis")
    settings = {"validation": "cv", "folds": 3, "repeats": 2, "n_resamples": 4, "rng": 1}
    return sm.evaluate(cohort, sm.LassoCox("size + er", "*_at"), 1826, **settings)


def centres():
    scores = [sm.Cox("age"), sm.Cox("age + log2(bili)")]
    return sm.evaluate(pbc(), scores, "5y", validation="jackknife", leave_out="site", **QUICK)


def updated():
    score = sm.Published("0.04 * age + 0.9 * log(bili) - 2.6", {"18m": 0.92})
    return sm.evaluate(pbc(), [score, sm.Updated(score, add="log(ast) + sex")], "18m", **QUICK)


STUDIES = [one_marker, competing, external, imputed, panel, centres, updated]


@cache
def page(study):
    with warnings.catch_warnings(action="ignore", category=sm.SurvmarkWarning):
        return study()._report()


def main_part(document):
    return list(takewhile(lambda b: not getattr(b, "supplement", False), document.blocks))


def prose(blocks):
    for block in blocks:
        if isinstance(block, Paragraph) or (isinstance(block, Notice) and block.kind == "answer"):
            yield block.text
        elif isinstance(block, Items) and not block.numbered:
            yield from block.items


def cells(table):
    labels = [text for pair in table.header() for text in pair]
    return [table.title, table.note, *labels, *(cell for row in table.rows() for cell in row)]


@pytest.mark.parametrize("study", STUDIES)
def test_every_number_in_the_prose_stands_in_a_table(study):
    document = page(study)
    tables = [block for block in document.blocks if isinstance(block, Table)][:-2]  # no checklist
    known = {number for table in tables for text in cells(table) for number in NUMBER.findall(text)}
    for text in [document.subtitle, *prose(main_part(document))]:
        bare = re.sub(r"(Table|Figure) S?\d+|\[[\d, ]+\]", "", text).replace(HOSTILE, "")
        assert set(NUMBER.findall(bare)) <= known, text


@pytest.mark.parametrize("study", STUDIES)
def test_the_main_part_is_short_and_free_of_code(study):
    document = page(study)
    blocks, names = main_part(document), exhibit_names(document.blocks)
    tables = [block for block in blocks if isinstance(block, Table)]
    plots = [block for block in blocks if isinstance(block, Plot)]
    assert 2 <= len(tables) <= 3
    assert len(plots) == 5
    assert [b.text for b in blocks if isinstance(b, Heading) and not b.minor] == [
        "The answer", "Methods", "Results",
    ]  # fmt: skip
    written = " ".join(prose(blocks))
    for exhibit in (*tables, *plots):
        assert names[id(exhibit)] in written
    shown = [
        document.title,
        written,
        *(b.text for b in blocks if isinstance(b, Notice)),
        *(plot.caption for plot in plots),
    ]
    text = " ".join(shown + [cell for table in tables for cell in cells(table)])
    assert not re.findall(
        r"\w\(\w|\w=\S|\bM =|status =|547|\[\]|--\w|\b[a-z]+_[a-z]|\b(?:ipcw|nne|cv|sm\.)\b|\*_at",
        text.replace(HOSTILE, ""),
    )


def test_it_names_the_outcome_the_marker_and_the_horizon_as_the_user_did():
    document = page(one_marker)
    assert document.title == "What does Bilirubin add to the prediction of death or transplant?"
    answer = document.blocks[1].text
    assert "Bilirubin (mg/dL) adds prognostic information to the base model" in answer
    assert "For death or transplant, the adjusted hazard ratio of Bilirubin is 1." in answer
    text = " ".join(prose(main_part(document)))
    assert "At 60 months" in text
    assert "5 years" not in text
    assert "The base model was a Cox regression on Age, sex and edema" in text
    assert "The extended model added Bilirubin (on the log scale) to the base model" in text


@pytest.mark.parametrize(
    ("column", "values", "event", "expected"),
    [
        ("relapse", [0, 1], 1, "relapse"),
        ("status", [0, 1], 1, "the event (status 1)"),
        ("Outcome", ["Alive", "Dead"], "Dead", "“Dead”"),
        ("ESRD", ["no", "yes"], "yes", "ESRD"),
    ],
)
def test_an_outcome_without_a_label(column, values, event, expected):
    data = {"t": np.arange(1, 41), column: values * 20, "x": np.sin(np.arange(40))}
    cohort = sm.Cohort(data, time="t", event=column, event_values=event)
    with warnings.catch_warnings(action="ignore", category=sm.SurvmarkWarning):
        study = sm.evaluate(cohort, "x", 20, inference="none")
    assert str(study).startswith(f"How well does x predict {expected}?")


def test_the_supplement_names_the_models_as_the_main_part_does():
    blocks = page(one_marker).blocks
    tables = [b for b in blocks if isinstance(b, Table) and b.title != "Settings"]
    shown = [cell for table in tables for cell in cells(table)]
    shown += [b.caption for b in blocks if isinstance(b, Plot)]
    shown += [b.text for b in blocks if isinstance(b, Heading)]
    assert not [text for text in shown if "age + sex" in text]
    assert "Coefficients of the extended model" in shown


def test_sentences_on_named_published_and_updated_scores():
    text = " ".join(prose(main_part(page(competing))))
    assert "The model “old” was a Cox regression" in text
    assert "Subjects with a competing event counted as controls." in text
    assert re.search(r"median follow-up of [\d.]+ years", text)
    text = " ".join(prose(main_part(page(updated))))
    assert "The published score was an equation in Age and Bilirubin" in text
    assert "the published score with a new baseline and slope, and added ast (on the log" in text
    assert "information to the published score, once recalibrated" in text
    assert "differ in form" not in text


def test_a_warning_leaves_its_code_to_the_supplement():
    study = one_marker()
    warning = "Most of x is alike. To go on, give accept=['x'] (--accept). It may be a code."
    parts = {name: part._findings for name, part in study.parts.items()}
    document = study_page(replace(study._findings, warnings=(warning,)), parts)
    texts = [b.text for b in document.blocks if isinstance(b, Notice) and b.kind == "warning"]
    assert texts == ["Most of x is alike. It may be a code. The supplement has more.", warning]


@pytest.mark.parametrize(("competing_values", "top"), [(None, 0.95), (1, 0.75)])
def test_the_calibration_band_ends_where_it_is_not_known_to_hold(competing_values, top):
    risk = np.linspace(0.01, 0.99, 418)
    data = sm.load_dataset("pbc").sort_values("bili").assign(risk=risk)
    events = {"event_values": 2, "competing_values": 1} if competing_values else {}
    cohort = sm.Cohort(data, time="time", event="status", **events or {"event_values": [1, 2]})
    curve = sm.calibration(cohort, sm.Risk("risk"), 1826, **QUICK).curves(validated=True)
    banded = curve.dropna(subset="lower")["predicted"]
    assert [banded.min(), banded.max()] == pytest.approx(np.quantile(risk, [0.05, top]), abs=0.02)
    assert curve["predicted"].max() > 0.96


def test_the_difference_stands_beside_the_scores_that_it_compares():
    scores = {"old": sm.Cox("age"), "new": sm.Cox("age + log2(bili)"), "other": "bili"}
    blocks = main_part(sm.evaluate(pbc(), scores, "5y", **QUICK)._report())
    (table,) = (b for b in blocks if isinstance(b, Table) and b.title.startswith("Performance"))
    assert list(table.frame.columns) == ["Measure", "old", "new", "Difference", "other"]


def test_both_tables_give_a_variable_the_same_quartiles():
    people, ratios, _ = (b.rows() for b in main_part(page(competing)) if isinstance(b, Table))
    (age,) = (row[2] for row in people if row[0] == "age")
    levels = [float(row[1].split()[0]) for row in ratios if row[1].endswith(("ile)", "ian)"))]
    assert sorted(map(float, NUMBER.findall(age))) == levels


def test_a_variable_has_even_decimals():
    table = next(block for block in page(one_marker).blocks if isinstance(block, Table))
    (row,) = (row for row in table.rows() if row[0] == "Bilirubin (mg/dL)")
    assert row[2] == "1.40 (0.80 to 3.40)"
    assert {len(n.partition(".")[2]) for cell in row[2:] for n in NUMBER.findall(cell)} == {2}


def test_the_checklists_point_to_what_is_there():
    def where(study, title):
        table = next(b for b in page(study).blocks if getattr(b, "title", "") == title)
        return {item: place for item, _, place in table.rows()}

    tripod, remark = where(one_marker, "TRIPOD+AI"), where(one_marker, "REMARK")
    assert {int(NUMBER.match(item)[0]) for item in tripod} == set(range(1, 28))
    assert tripod["20a"].startswith("Figure 1, Table S")
    assert tripod["17"] == remark["4-5"] == "For the authors"
    assert tripod["23b"] == "Not part of this analysis"
    assert where(centres, "TRIPOD+AI")["23b"] == "“Internal-external validation”"
    assert where(imputed, "TRIPOD+AI")["11"] == "“Missing values”"


@cache
def word_bytes(study):
    from PIL import Image

    Image.new("RGB", (44, 39)).save(picture := io.BytesIO(), "png")
    n_plots = sum(isinstance(block, Plot) for block in page(study).blocks)
    return to_word(page(study), [picture.getvalue()] * n_plots)


@pytest.mark.parametrize("study", [one_marker, competing])
def test_the_word_file_has_all_of_the_page_as_text_and_native_tables(study):
    word, blocks = docx.Document(io.BytesIO(word_bytes(study))), page(study).blocks
    tables = [block for block in blocks if isinstance(block, Table)]
    assert len(word.inline_shapes) == sum(isinstance(block, Plot) for block in blocks)
    for ours, theirs in zip(tables, word.tables, strict=True):
        last = [cell.text.replace("\n", "") for cell in theirs.rows[-1].cells]
        assert last == ours.rows()[-1]
    text = " ".join(paragraph.text for paragraph in word.paragraphs)
    for part in (*prose(blocks), *(table.note for table in tables), "Table S1. Settings"):
        assert part.replace("\n", " ") in text
    assert (HOSTILE in text) == (study is competing)


def test_the_word_file_is_plain_and_the_same_each_time():
    assert word_bytes.__wrapped__(one_marker) == word_bytes(one_marker)
    with zipfile.ZipFile(io.BytesIO(word_bytes(competing))) as file:
        assert b"<script" not in file.read("word/document.xml")
        assert b"External" not in file.read("word/_rels/document.xml.rels")
    odd = docx.Document(io.BytesIO(to_word(Document("a\x00b\ud800", [Paragraph("c\x1bd")]), [])))
    assert [paragraph.text for paragraph in odd.paragraphs] == ["a b ", "c d"]


def test_the_word_file_keeps_the_order_of_elements_that_word_demands():
    order = {
        "tblPr": "tblStyle tblW jc tblInd tblBorders shd tblLayout tblCellMar tblLook",
        "tcPr": "tcW gridSpan vMerge tcBorders shd vAlign",
        "pPr": "pStyle keepNext keepLines pageBreakBefore numPr spacing ind jc",
        "rPr": "rStyle rFonts b i color sz",
    }
    word = docx.Document(io.BytesIO(word_bytes(one_marker)))
    for parent, children in order.items():
        for element in word.element.xpath(f"//w:{parent}"):
            places = [children.split().index(child.tag.rpartition("}")[2]) for child in element]
            assert places == sorted(set(places))
    assert set(word.element.xpath("//w:pStyle/@w:val")) <= {s.style_id for s in word.styles}
