"""Sentences written for these tests, with the answers that a reader of English gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesionary.errors import CaseError
from lesionary.ontology.reading import read_ontology
from lesionary.ontology.terms import Ontology, Term
from lesionary.text.miner import MAX_REPORT_CHARACTERS, Miner
from lesionary.text.words import word_set

NAMES = sorted(word_set("nodule mass effusion metastasis cancer pneumothorax pneumonia atelectasis scar edema cyst"))
FLAT = Ontology(terms=(*(Term(name=name) for name in NAMES), Term(name="cardiomegaly", synonyms=("enlarged heart",))))
flat, lesions = Miner(FLAT), Miner(read_ontology()[0])


def summary(text, miner=flat):
    found = miner.mine(text)
    assert not found.problem
    sets = {"+": found.tags, "?": found.uncertain_tags, "-": found.negated_tags}
    return " ".join(sign + name for sign, names in sets.items() for name in sorted(names))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Effusion: none", "-effusion"),
        ("Effusion: No. Nodule: yes", "+nodule -effusion"),
        ("Effusion? No.", "-effusion"),
        ("Effusion: neg\nMass: N\nMetastases: 0\nNodule: Y", "+nodule -effusion -mass -metastasis"),
        ("Cyst: 0 HU. Nodule: 0,5 cm. Mass: N/A. Lungs: neg for edema.", "+cyst +mass +nodule -edema"),
        ("Nodule no. 2 is stable. Effusion: no. 2 cysts.", "+cyst +nodule -effusion"),
        ("Effusion - absent, nodule - present", "+nodule -effusion"),
        ("Effusion: none Nodule: 5 mm", "+nodule -effusion"),
        ("Effusion:\nNone\nNodule:\n5 mm", "+nodule -effusion"),
        ("The study is negative for metastasis.", "-metastasis"),
        ("no nodule, mass or effusion", "-effusion -mass -nodule"),
        ("No nodules, masses, effusions.", "-effusion -mass -nodule"),
        ("No pneumothorax, small effusion, or mass is seen.", "-effusion -mass -pneumothorax"),
        ("no effusion but a 6 mm nodule", "+nodule -effusion"),
        ("No pneumothorax, small left effusion.", "+effusion -pneumothorax"),
        ("No effusion is seen and the heart is mildly enlarged.", "+cardiomegaly -effusion"),
        ("The heart is not enlarged.", "-cardiomegaly"),
        ("Nodule without effusion.", "+nodule -effusion"),
        ("Edema, effusion and pneumothorax are not seen.", "-edema -effusion -pneumothorax"),
        ("There is a nodule, and the effusion has resolved.", "+nodule -effusion"),
        ("Resolved effusion with persistent atelectasis.", "+atelectasis -effusion"),
        ("Effusion is present, pneumothorax is not.", "+effusion -pneumothorax"),
        ("Resection of a mass with new metastases.", "+metastasis -mass"),
        ("Metastasis: no evidence. Cancer-free. Cyst and free fluid.", "+cyst -cancer -metastasis"),
        ("Pneumonia was ruled out.", "-pneumonia"),
        ("No opacity to suggest pneumonia.", "-pneumonia"),
        ("Nodule (no effusion) and mass.", "+mass +nodule -effusion"),
        ("No enhancement of the mass.", "+mass"),
        ("No effusion. A small effusion is seen on the lateral view.", "+effusion"),
    ],
)
def test_r1_negation_before_after_and_across_a_list(text, expected):
    assert summary(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cannot exclude metastasis", "?metastasis"),
        ("Metastasis cannot be entirely excluded.", "?metastasis"),
        ("Nodule, metastasis is not ruled out.", "+nodule ?metastasis"),
        ("no change in the nodule", "+nodule"),
        ("No significant interval increase in size of the mass.", "+mass"),
        ("The effusion has not resolved.", "+effusion"),
        ("Near complete resolution of the effusion.", "+effusion"),
        ("A nodule, not seen on the prior study.", "+nodule"),
        ("The nodule may represent a metastasis.", "+nodule ?metastasis"),
        ("Mass, likely a cyst.", "+mass ?cyst"),
        ("Pneumonia is likely.", "?pneumonia"),
        ("Nodule, ?metastasis", "+nodule ?metastasis"),
        ("Nodule, scar vs. metastasis.", "+nodule ?metastasis ?scar"),
        ("Small left renal cyst versus mass.", "?cyst ?mass"),
        ("It is not possible to exclude pneumonia.", "?pneumonia"),
        ("Pneumonia would be difficult to exclude.", "?pneumonia"),
        ("Pneumonia or edema.", "?edema ?pneumonia"),
        ("A cavitary or necrotic mass.", "+mass"),
        ("No effusion, possible pneumonia.", "?pneumonia -effusion"),
        ("Since May 2020 the nodule has grown.", "+nodule"),
        ("The lungs are clear.", ""),
        ("There is no mass effect.", ""),
    ],
)
def test_r2_hedges_and_false_negations(text, expected):
    assert summary(text) == expected


def test_r2_described_alternatives_are_present_unless_hedging_is_asked_for():
    text = "Mild basilar atelectasis or scarring."
    assert summary(text) == "+atelectasis +scar"
    assert summary(text, Miner(FLAT, hedges_alternatives=True)) == "?atelectasis ?scar"
    assert summary("Small left basilar nodule or scar BOOKMARK.") == "?nodule ?scar"


def test_r2_offsets_are_those_of_the_original_text():
    text = "İİ ß 😀 There are  NODULES.\r\nNo oedema; the heart is\nnot enlarged."
    assert [(one.term, text[one.start : one.end], one.cue) for one in flat.mine(text).mentions] == [
        ("nodule", "NODULES", ""),
        ("edema", "oedema", "no"),
        ("cardiomegaly", "heart is\nnot enlarged", "not"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Indication: rule out cancer", ""),
        ("mother had breast cancer", ""),
        ("Breast cancer in her mother.", ""),
        ("No family history of cancer.", ""),
        ("History of cancer, now with a nodule.", "+nodule"),
        ("CLINICAL HISTORY: Cough. Known cancer. FINDINGS: Nodule.", "+nodule"),
        ("INDICATION\nCancer.\n\nThere is a nodule.", "+nodule"),
        ("Indication: cancer. There is a nodule. Impression: see above.", "+nodule"),
        ("Return if pneumonia develops.", ""),
        ("- no effusion\n- nodule\n* mass", "+mass +nodule -effusion"),
        ("1) No effusion\n2) nodule", "+nodule -effusion"),
        ("• no effusion • nodule", "+nodule -effusion"),
        ("No effusion\nNodule on the right", "+nodule -effusion"),
        ("Pleura: no effusion\nlungs: nodule", "+nodule -effusion"),
        ("No effusion<br>Nodule. No mass\\r\\nCyst. No edema\\.br\\Scar", "+cyst +nodule +scar -edema -effusion -mass"),
        ("No effusion IMPRESSION: nodule", "+nodule -effusion"),
        ("There is no evidence of\r\npneumothorax or pleural\r\neffusion.", "-effusion -pneumothorax"),
        ("THERE IS NO FOCAL CONSOLIDATION, PNEUMOTHORAX OR PLEURAL\nEFFUSION.", "-effusion -pneumothorax"),
    ],
)
def test_r3_headings_bullets_and_wraps(text, expected):
    assert summary(text) == expected


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (" . ", "empty report"),
        ("N/A", "empty report"),
        ("Kein Erguss. Rundherd im rechten Oberlappen.", "not English"),
        ("No se observa derrame pleural ni neumotórax.", "not English"),
        ("Nodule du lobe supérieur droit, pas d'épanchement pleural.", "not English"),
        ("Nodulo polmonare destro. Non versamento pleurico.", "not English"),
        ("右肺上叶见结节影。", "not English"),
        ("Очаговых теней нет.", "not English"),
        ("Gastrohepatic juxtapancreatic hypoattenuating mass", ""),
        ("RUL GGO, s/p SBRT", ""),
    ],
)
def test_r3_empty_and_foreign_reports_are_flagged(text, problem):
    assert flat.mine(text).problem == problem


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.2 x 0.8 cm, previously 9 mm", [((12, 8), "current"), ((9,), "previous")]),
        ("Nodule (series 3, image 45).", []),
        ("Grown from 4 mm to 1,1 cm.", [((4,), "previous"), ((11,), "current")]),
        ("The previously seen 5-mm nodule measures 1 cm × 7 mm.", [((5,), "current"), ((10, 7), "current")]),
        ("Now 12 mm (9 mm on the prior study).", [((12,), "current"), ((9,), "previous")]),
        ("The tube ends 4 cm above the carina, at 120 mm Hg.", []),
    ],
)
def test_r4_sizes(text, expected):
    assert [(size.sides_mm, size.status) for size, _ in flat.mine(text).sizes] == expected


def test_r4_a_decimal_point_ends_no_sentence():
    assert summary("No nodule over 1.5 cm or mass.") == "-mass -nodule"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hepatic metastases.", "abdomen,liver,malignancy,metastasis,neoplasm"),
        ("Non-calcified mass in the renal pelvis", "abdomen,kidney,mass,noncalcified,retroperitoneum"),
        ("Small bowel tumours", "bowel,neoplasm,small bowel"),
        ("Right posterior renal cyst", "abdomen,cyst,kidney,retroperitoneum,right kidney"),
        ("Mass-like groundglass opacities", "ground-glass,opacity"),
        ("Perisplenic nodule medial to the left kidney", "nodule"),
        ("Two views of the chest. Juxtadiaphragmatic cyst.", "cyst,diaphragm"),
        ("The liver is normal. Spleen: no mass. Pelvic cyst.", "cyst,pelvis"),
        ("Liver lesion without calcification.", "abdomen,liver"),
        (
            "Pleural and pericardial effusions",
            "chest,effusion,pericardial effusion,pericardium,pleura,pleural effusion",
        ),
    ],
)
def test_v5_wordings_become_terms_with_their_ancestors(text, expected):
    assert ",".join(sorted(lesions.mine(text).tags)) == expected


def test_v5_trap_no_expansion_leaves_the_mentioned_terms():
    found = lesions.mine("Lingular nodule")
    assert {mention.term for mention in found.mentions} == {"lingula", "nodule"}
    assert found.tags == {"lingula", "left upper lobe", "left lung", "lung", "chest", "nodule"}


def test_a_site_and_a_noun_make_their_compound():
    terms = (
        Term(name="liver", kind="body part"),
        Term(name="mass"),
        Term(name="liver mass", parents=("liver", "mass")),
    )
    miner = Miner(Ontology(terms=terms))
    assert miner.mine("A mass in the liver.").tags == {"liver", "mass", "liver mass"}
    assert miner.mine("Liver lesion BOOKMARK and mass BOOKMARK.").tags == {"liver", "mass"}


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("liver cyst BOOKMARK and lung nodule BOOKMARK", "liver cyst", "lung nodule"),
        ("A cyst BOOKMARK in the liver, and a nodule BOOKMARK in the lung.", "liver cyst", "lung nodule"),
        ("Liver cyst. BOOKMARK\nLung nodule (BOOKMARK). Splenic mass.", "liver cyst", "lung nodule"),
        ("Nodules in the liver BOOKMARK and the lung BOOKMARK.", "liver nodule", "lung nodule"),
        ("Hepatic BOOKMARK and pulmonary BOOKMARK nodules.", "liver nodule", "lung nodule"),
        ("Liver cysts BOOKMARK and BOOKMARK.", "liver cyst", "liver cyst"),
        ("Lung nodule BOOKMARK_2; liver lesion BOOKMARK_1.", "liver", "lung nodule"),
    ],
)
def test_r2_trap_labels_stay_with_their_bookmark(text, first, second):
    own = [lesions.mine(text, number).tags - {"abdomen", "chest"} for number in (1, 2)]
    assert own == [set(first.split()), set(second.split())]


def test_other_bmk_is_never_the_target_unless_it_is_asked_for():
    assert summary("Cyst OTHER_BMK and nodule BOOKMARK.") == "+nodule"
    with pytest.raises(CaseError, match=r"no bookmark 3 \(it has 1, 2\)"):
        flat.mine("Cyst OTHER_BMK and nodule BOOKMARK.", 3)


def test_limits_are_refused():
    with pytest.raises(CaseError, match="characters"):
        flat.mine("a" * (MAX_REPORT_CHARACTERS + 1))
    with pytest.raises(CaseError, match="bookmarks"):
        flat.mine("BOOKMARK " * 501)


PIECES = sorted(word_set("no not seen or and , . : ( ) ? - BOOKMARK left lung nodule may History: the of 5mm") | {"\n"})


@given(st.lists(st.sampled_from(PIECES), max_size=25).map(" ".join) | st.text())
def test_any_text_gives_disjoint_sets_and_offsets_inside_it(text):
    found = lesions.mine(text)
    sets = [found.tags, found.uncertain_tags, found.negated_tags]
    assert sum(map(len, sets)) == len(set().union(*sets))
    assert all(0 <= mention.start < mention.end <= len(text) for mention in found.mentions)
