import pytest
import Stemmer

from aimem.store.search import index
from aimem.store.search.languages import languages

# A note, and another form of one of its words.
FORMS = {
    "arabic": ("يتم تشغيل الاختبارات في الليل", "اختبار"),
    "armenian": ("Թեստերը աշխատում են գիշերը", "աշխատել"),
    "basque": ("Fitxategiak ez dira inoiz ezabatzen", "fitxategiarekin"),
    "catalan": ("Els fitxers són generats amb aquesta eina", "generaríem"),
    "czech": ("Soubory se vždy mažou před nasazením", "souborech"),
    "danish": ("Filerne skal altid slettes efter brug", "filens"),
    "dutch": ("De bestanden worden nooit verwijderd", "bestand"),
    "esperanto": ("La dosieroj ĉiam estas forigitaj", "dosieron"),
    "estonian": ("Failid kustutatakse alati enne ehitust", "failidega"),
    "finnish": ("Tiedostot poistetaan aina ennen julkaisua", "tiedostossa"),
    "french": ("Les fichiers sont supprimés avant chaque version", "supprimerons"),
    "german": ("Die Prüfungen laufen nur in der Nacht", "Nächten"),
    "greek": ("Τα αρχεία διαγράφονται κάθε βράδυ", "αρχείων"),
    "hindi": ("फाइलें रात में हटाई जाती हैं", "रातों"),
    "hungarian": ("A fájlokat mindig törölni kell", "fájlban"),
    "indonesian": ("Jangan menghapus berkas dari server", "dihapus"),
    "irish": ("Tá na comhaid agus an tástáil ar fáil", "gcomhaid"),
    "italian": ("I file sono cancellati prima di ogni rilascio", "cancelleremo"),
    "lithuanian": ("Failai visada ištrinami prieš leidimą", "failuose"),
    "nepali": ("फाइलहरू राति मेटिन्छ र सुरक्षित छ", "फाइललाई"),
    "norwegian": ("Filene skal alltid slettes etter bruk", "filens"),
    "persian": ("آزمونها در شب اجرا میشوند", "آزمونهایی"),
    "polish": ("Pliki są zawsze usuwane przed wydaniem", "plikach"),
    "portuguese": ("Os arquivos são apagados antes da versão", "apagaremos"),
    "romanian": ("Fișierele sunt șterse înainte de lansare", "fișierului"),
    "russian": ("Сборка идёт ночью", "сборкой"),
    "serbian": ("Datoteke se uvek brišu pre izdanja", "datotekama"),
    "sesotho": ("Re sebetsa le batho ba bang kamehla", "sebetsile"),
    "spanish": ("Los archivos se borran antes de cada versión", "borraremos"),
    "swedish": ("Filerna ska alltid raderas före släpp", "filens"),
    "tamil": ("கோப்புகள் இரவில் நீக்கப்படும்", "கோப்புகளை"),
    "turkish": ("Dosyalar her gece silinir ve yedeklenir", "dosyadan"),
    "yiddish": ("די קינדער זענען אין שול", "קינדס"),
}


def test_every_language_of_the_stemming_library_is_known_and_tried():
    # English has its own way, and the others are older rules for English and Dutch.
    offered = set(Stemmer.algorithms()) - {"english", "porter", "dutch_porter"}
    assert set(FORMS) == offered == {language.name for language in languages()} - {"english"}


def test_a_note_is_found_by_another_form_of_its_word(store, fill):
    fill(note for note, _ in FORMS.values())
    # In quotes, a word is neither completed nor corrected.
    missed = {
        language
        for language, (note, form) in FORMS.items()
        if note not in [memory.text for memory in store.search(f'"{form}"')]
    }
    assert missed == set()
    assert index.problems(store._core.scope.db) == []


def test_another_form_is_found_marked_and_excluded_like_the_word(store, fill, found):
    fill(["Сборка идёт ночью", "Тесты идут ночью", "Nightly Сборки run on the big runner"])
    hits = store.search("сборкой")
    assert sorted(word for hit in hits for word in hit.match.words) == ["Сборка", "Сборки"]
    assert found("ночью !сборкой") == ["Тесты идут ночью"]


def test_the_form_that_was_typed_comes_first(fill, found):
    notes = ["Сборка идёт ночью", "Сборку ждут утром"]
    fill(notes)
    assert found("сборка сервера") == notes
    assert found("сборку сервера") == notes[::-1]


def test_an_english_note_is_not_read_by_the_rules_of_its_neighbours(fill, found):
    # By German rules, `server` and `serve` are one word.
    fill(["Der Server ist immer aus", "We serve files from disk"])
    assert found("server") == ["Der Server ist immer aus"]


def test_a_long_note_is_judged_by_its_best_passage_in_any_form(fill, found):
    filler = "Здесь написано что-то совсем другое про погоду. " * 20
    together = f"{filler} Сборка сервера идёт ночью. {filler}".strip()
    fill([together, f"Сборка идёт. {filler}{filler} Сервера ночью."])
    assert found("сборкой серверами")[0] == together


@pytest.mark.parametrize("change", ["edit", "purge"])
def test_no_stem_outlives_its_word(store, found, change):
    memory = store.add("Сборка идёт ночью")
    if change == "edit":
        store.edit(memory.id, text="Тесты идут днём")
    else:
        store.purge(memory.id)
    assert found("сборкой") == []
    assert store._core.scope.db.rows("SELECT word FROM search_word WHERE word LIKE '%сбор%'") == []
