"""The library's messages name Python arguments; the page names its own fields instead."""

import re

_VALUES = "“The values are”"
_PHRASES = {
    "Pass np.log2(X + 1) with log_base=2": f"Choose “TPM or intensities” under {_VALUES}",
    "give their base with log_base= (2, np.e or 10)": f"choose their base under {_VALUES}",
    "give log_base=": f"choose their base under {_VALUES}",
    "with layer= or use_raw=": "under “Matrix of the file”",
    'with data="bulk" or data="cells"': "under “The samples are”",
    'give decimal="." or decimal=","': "set “Decimal mark” under “More ways to read”",
    'pass data="cells"': "choose “Single cells” under “The samples are”",
    'use units="rna"': "ask for shares of RNA",
    "log_base=2.718281828459045": "base e",
    "log_base=": "base ",
    "min_count=": "a count of ",
    "gene_key=.": "“Match by its column”.",
    "gene_key=": "The column ",
    "genome=": "“Genome” under “More ways to read”",
    "layer=": "“Matrix of the file”",
    "genes=": "“Genes”",
}
_PHRASE = re.compile("|".join(rf"(?<![\w']){re.escape(phrase)}" for phrase in _PHRASES))
_CHOICES = {"method": "method", "metric": "distance"}
_CHOICE = re.compile(r"""(?<![\w'])(method|metric)=["'](\w+)["']""")


def in_page_words(message: str) -> str:
    message = _PHRASE.sub(lambda found: _PHRASES[found[0]], message)
    return _CHOICE.sub(lambda found: f"the {_CHOICES[found[1]]} “{found[2]}”", message)
