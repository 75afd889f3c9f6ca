"""What the names of columns and folders usually mean."""

import re
import unicodedata
from functools import lru_cache

PERSON, GROUP = "person", "group"  # the kinds of identifier that aren't named after a specimen

# The first of these that a table has is taken.
PATH_COLUMNS = ("path", "file_path", "image_path", "img_path", "file_name", "file", "image", "image_name")
LABEL_COLUMNS = ("label", "class", "class_name", "category", "diagnosis", "target")
SPLIT_COLUMNS = ("split", "set", "subset", "part", "partition")


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PEOPLE = _set(
    "patient pat pt pid participant donor subject subj person individual volunteer proband mrn record case child "
    "animal mouse rat dog paciente patiente patienten paziente pacient pacjent"
)
_SPECIMENS = _set(
    "lesion specimen sample biopsy block core slide wsi section study exam examination accession scan series visit "
    "encounter admission procedure video"
)
MAY_BE_COHORTS = _SPECIMENS - _set("lesion specimen slide wsi accession")
_SPECIMENS_IF_NUMBERED = _set("tumor tumour nodule tissue polyp eye")  # alone, these name a label
_ID_WORDS = _set("id ids uid uuid identifier no nr num number numero nummer code barcode key ref idx index pseudonym")
_FILE_WORDS = _set("path filepath file filename fname name image img tile patch picture photo")
_ATTRIBUTES = _set(
    "age sex gender race type date time year size count n of per total label class status level quality description "
    "location position x y width height area grade stage score diagnosis dx is has"
)
# What an identifier may be of without being a person's or a specimen's.
_OTHER_THINGS = _set(
    "site center centre institution lab scanner device batch category target fold split part set dataset source "
    "annotator rater reader pathologist row col column node frame slice channel version stain organ tissue icd snomed "
    "color colour cohort arm species annotation"
)
_LABEL_WORDS = _set(
    "label labels class diagnosis diagnostic dx target tumor tumour cancer malignant malignancy atypical grade subtype"
)
_NAMED_THINGS = "|".join(sorted(_PEOPLE | _SPECIMENS | _FILE_WORDS | {GROUP}))
_GLUED = re.compile(f"({_NAMED_THINGS})(?:instance)?({'|'.join(sorted(_ID_WORDS))}|name)")  # like patientid

_PART_WORD = "(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval|hold[ _-]?out)"
_PART_ENDING = "(set|data(set)?|images?|input)"
_PART = re.compile(
    rf"((seg|data|images?)[ _-])?{_PART_WORD}([ _-]?{_PART_ENDING})?[ _-]?\d*"
    rf"|.*\d.*[ _-]{_PART_WORD}[ _-]?{_PART_ENDING}",  # like ISIC_2019_Training_Input
    re.IGNORECASE,
)
_FOLD = re.compile(r"(k|cv)?[ _-]?fold[ _-]?\d+", re.IGNORECASE)
_PLAIN_WRAPPER = r"(all[ _-]?)?(images?|imgs?|tiles|patches|pictures|photos|files|data(set)?|jpe?g|png|tiff?|raw|input)"
_WRAPPER = re.compile(
    rf"(.*[ _-])?({_PLAIN_WRAPPER}[ _-]?(part[ _-]?)?|(part|batch|shard|chunk|archive|disk)[ _-]?)\d+|{_PLAIN_WRAPPER}"
    r"|(hospital|cent(re|er)|site)([ _-]\w|[ _-]?\d+)|\d+x|x\d+|.*image[ _-]?sets?",
    re.IGNORECASE,
)
# A patient's name inside a path, such as patient_004 or a TCGA barcode.
PATIENT_IN_PATH = r"(?i)(?<![a-z])((?:patient|person|subject|participant|donor|case)[ _-]?\d+|TCGA-\w\w-\w{4})"
TCGA_SITE = r"TCGA-(\w\w)-\w{4}"
SITE_IN_PATH = r"(?i)(?<![a-z])((?:hospital|cent(?:re|er)|site|scanner)(?:[ _-][a-z0-9]+|\d+))(?=[/_])"
# From the widest to the narrowest, which is the order in which they are preferred.
_SITES = tuple(
    map(_set, ("hospital institution institute centre center clinic", "site tss provider", "lab laboratory", "scanner"))
)
_ABOUT_SITES = _set(
    "name source tissue medical data of origin submitting collection acquisition study model vendor type"
)
_BODY_PARTS = _set(
    "head neck scalp face ear oral torso trunk back chest abdomen extremity limb arm hand leg foot palms soles genital "
    "acral skin breast lung liver kidney colon rectum caecum cecum sigmoid stomach antrum duodenum ileum oesophagus "
    "esophagus pancreas bladder prostate ovary uterus cervix thyroid brain bone marrow node nodes lymph tongue lobe "
    "left right upper lower proximal distal primary metastasis metastatic"
)


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words, however they are joined."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name.replace("#", " no "))
    plain = unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode().lower()
    found: list[str] = []
    for word in re.findall("[a-z]+", plain):
        found += glued.groups() if (glued := _GLUED.fullmatch(word)) else [word]
    return tuple(found)


def identifier_kind(column: str) -> str | None:
    """Tell what the column names: PERSON, GROUP, a kind of specimen such as "slide", or nothing."""
    found = words(column)
    is_numbered = not _ID_WORDS.isdisjoint(found)
    if set(found) - _ID_WORDS == {GROUP}:
        return GROUP
    known = _PEOPLE | _SPECIMENS | (_SPECIMENS_IF_NUMBERED if is_numbered else frozenset())
    subjects = [word for word in found if word in known]
    if not subjects or not _ATTRIBUTES.isdisjoint(found):
        return None
    if not (is_numbered or found[-1] in known or found[-1] in _FILE_WORDS):
        return None
    return PERSON if subjects[-1] in _PEOPLE else subjects[-1].replace("wsi", "slide")


def may_be_identifier(column: str) -> bool:
    """Tell whether the column numbers something that could be a patient, though its name doesn't say."""
    found = set(words(column))
    is_other = found & (_ATTRIBUTES | _OTHER_THINGS | _FILE_WORDS)
    return bool(found & (_ID_WORDS | _PEOPLE)) and not is_other and GROUP not in found


def site_rank(column: str) -> int:
    """Return 0 unless the column names where images were made, and else a lower number for a wider kind of place."""
    found = set(words(column)) - _ID_WORDS - _ABOUT_SITES
    is_of_a_tissue = set(words(column)) - _ID_WORDS == {"tissue", "site"} or {"site", "origin"} <= set(words(column))
    if is_of_a_tissue or not found <= frozenset().union(*_SITES):
        return 0
    return next((rank for rank, names in enumerate(_SITES, 1) if found & names), 0)


def is_body_part(value: str) -> bool:
    return not _BODY_PARTS.isdisjoint(words(value))


def may_name_files(column: str) -> bool:
    return not (_FILE_WORDS | _ID_WORDS).isdisjoint(words(column))


def may_be_label(column: str) -> bool:
    found = set(words(column))
    return bool(found & _LABEL_WORDS) and not found & (_ID_WORDS | _set("type path file of size area"))


def is_fold_column(column: str) -> bool:
    return bool({"fold", "folds", "kfold", "cv"} & set(words(column)))


def is_part(name: str) -> bool:
    """Tell whether this is a name like train or valid."""
    return bool(_PART.fullmatch(name))


def part_in(name: str) -> str:
    """Return the word of a file's or a column's name that names a part, if it has exactly one."""
    found = [word for word in words(name) if is_part(word)]
    return found[0] if len(found) == 1 else ""


def is_test_part(name: str) -> bool:
    return is_part(name) and bool(re.search("test|hold", name, re.IGNORECASE))


def is_fold(name: str) -> bool:
    return bool(_FOLD.fullmatch(name))


def is_wrapper(folder: str) -> bool:
    """Tell whether the folder only packages images, as images_part_1 or 40X does."""
    return bool(_WRAPPER.fullmatch(folder))


def is_plain_wrapper(folder: str) -> bool:
    return bool(re.fullmatch(_PLAIN_WRAPPER, folder, re.IGNORECASE))


def is_numbered_subject(folder: str) -> bool:
    """Tell whether this is a name like patient_004 or slide7."""
    is_subject = bool(found := words(folder)) and found[0] in _PEOPLE | _SPECIMENS
    return bool(re.search(PATIENT_IN_PATH, folder) or (is_subject and re.search(r"\d", folder)))
