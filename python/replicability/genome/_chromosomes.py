"""Every reader names chromosomes in one way: 1, 2, X, Y and MT, with the PARs as parts of X."""

import polars as pl

SPELLINGS = {"M": "MT", "XY": "PAR", "PAR1": "PAR", "PAR2": "PAR"}
HUMAN_CODES = {"23": "X", "24": "Y", "25": "X", "26": "MT"}
"""These are PLINK's, in which 25 is the PARs. GWAS-SSF has 25 for MT, which its positions show."""
MT_LENGTH = 16_571
BETWEEN_PARS = (2_800_000, 154_500_000)
"""No human pseudoautosomal variant lies here, in builds 36 to 38."""
c = pl.col


def spelled_alike(names: pl.Series) -> pl.Series:
    """Numbers stay numbers, since only all the data can show whether 23 is an autosome."""
    names = names.str.strip_prefix("chr")
    distinct = names.unique().drop_nulls()
    plain = distinct.str.strip_chars().str.to_uppercase().str.strip_prefix("CHR")
    # A table that went through a data frame with missing values has 1.0 for 1.
    plain = plain.str.replace(r"^0*(\d+)(?:\.0)?$", "${1}").replace(SPELLINGS)
    return names if plain.equals(distinct) else names.replace_strict(distinct, plain, default=None)


def has_codes(names: pl.Series) -> bool:
    """Only such names can make `decoded` change anything."""
    return bool((names.cast(pl.Int64, strict=False) > 22).any() or (names == "PAR").any())


def has_human_codes(places: pl.DataFrame) -> bool:
    """The result is false if the numbers above 22 must be autosomes.

    `places` has a `chromosome`, a `position`, and the `study` or other source that wrote them.
    """
    number = c("chromosome").cast(pl.Int64, strict=False)
    high = places.filter(number > 22, c("position") >= 0)
    if high.is_empty():
        return True
    impossible = (
        (number > 26)
        | ((number == 26) & (c("position") > MT_LENGTH))
        | ((number == 25) & c("position").is_between(*BETWEEN_PARS))
    )
    with_23 = high.filter(number == 23)["study"].unique()
    with_x = places.filter(c("chromosome") == "X")["study"].unique()
    return high.filter(impossible).is_empty() and not set(with_23) & set(with_x)


def decoded(places: pl.DataFrame, is_human: bool) -> pl.DataFrame:
    """The PARs become X, and the human codes become names."""
    codes = {"PAR": "X"} | (HUMAN_CODES if is_human else {})
    is_code = c("chromosome").is_in(list(codes)) & (c("position") >= 0)
    if not places.select(is_code.any()).item():
        return places
    is_mitochondrial = (c("chromosome") == "25") & (c("position") <= MT_LENGTH)
    name = pl.when(is_mitochondrial).then(pl.lit("MT")).otherwise(c("chromosome"))
    return places.with_columns(
        chromosome=pl.when(is_code).then(name.replace(codes)).otherwise("chromosome")
    )
