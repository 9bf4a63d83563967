"""The vocabulary of column names and units, mainly in English, German, French and Chinese.

A name only raises a guess. Whoever looks one up here has the values confirm it.
"""

import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from fastimpute.options import check_choice

SUM, MEAN, RISE, DIRECTION = "sum", "mean", "rise", "mean direction"

_BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_REMEMBERED = 2**14  # names, so that a table's are parsed once


def _unaccented(text: Any) -> str:
    """This also makes a no-break space a space, and a full-width bracket a bracket."""
    letters = unicodedata.normalize("NFKD", str(text))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def plain(text: Any) -> str:
    """Lower-case words without accents, punctuation or what stands in brackets.

    >>> plain("Durée_Totale [s]"), plain("WellName")
    ('duree totale', 'well name')
    """
    spaced = _HUMP.sub(" ", _BRACKETS.sub(" ", _unaccented(text)))
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


class Name(NamedTuple):
    words: tuple[str, ...]
    unit: str


@lru_cache(_REMEMBERED, typed=True)
def parsed(name: Any) -> Name:
    """A sensor's name as lower-case words, and the unit that it ends in.

    >>> parsed("WindDir10_Avg (deg)"), parsed("Seepage L/min").words, parsed("P1水位标志").words
    (Name(words=('wind', 'dir', '10', 'avg'), unit='deg'), ('seepage',), ('p', '1', '水位', '标志'))
    """
    text, unit = _unaccented(name), ""
    if found := _LAST_UNIT.search(text):
        text, unit = text[: found.start()], (found[1] or found[2]).strip()
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text).lower()
    spaced = re.sub(
        rf"{_HAN_FLAGS}|(?<=[a-z])(?=[一-鿿])|(?<=[一-鿿])(?=[a-z])", r" \g<0> ", spaced
    )
    return Name(tuple(re.findall(r"[^\W\d_]+|\d+", spaced)), unit)


class Words:
    """A vocabulary of column names, given as regular expressions.

    `name in words` holds if the name has a word of `anywhere`, ends in one of `endings` or holds
    one of `parts` (both for Chinese and for German compounds), or is wholly one of `alone`.
    """

    def __init__(
        self, anywhere: str = "", endings: str = "", alone: str = "", parts: str = ""
    ) -> None:
        forms = [(r"\b(?:{})\b", anywhere), (r"(?:{})(?: \w+)?$", endings), ("^(?:{})$", alone)]
        chosen = [form.format(words) for form, words in (*forms, ("{}", parts)) if words]
        self._pattern = "|".join(chosen)

    def __contains__(self, name: Any) -> bool:
        return re.search(self._pattern, plain(name)) is not None


class SensorWords(Words):
    """As `Words`, among the words of a `parsed` name."""

    def __contains__(self, name: Any) -> bool:
        return _has_words(self._pattern, name)


@lru_cache(_REMEMBERED, typed=True)
def _has_words(pattern: str, name: Any) -> bool:
    return re.search(pattern, " ".join(parsed(name).words)) is not None


# What a file's columns may be: its axis, its keys, and the lines around its readings.
DATE = Words(
    "dates?|datetime|timestamp|zeitstempel|horodatage|fecha",
    "datum|日期",
    r"day|tag|jour|(?:(?:yy|jj|aa){1,2} ?mm ?(?:dd|tt|jj)|(?:dd ?mm|mm ?dd) ?(?:yy){1,2})[ hms]*",
)
# Columns that say when, within its row's interval, a minimum or a maximum fell.
EXTREME = Words("t ?m[nx]|min|max|minimum|maximum|peak|gust", r"最[大小高低]\w*")
TIME = Words(
    "time|timestamp|datetime|zeit|uhrzeit|zeitpunkt|messzeit|heure|temps|hora",
    "时间|時間|时刻",
    "t|ts|epoch|hhmm",
)
MONTH = Words("months?|monat|mois|yyyymm", "年月|月份")
ELAPSED = Words("elapsed|seconds|minutes|hours|days|years?|jahr|annee|day|tag|jour", "天数|年份")
POSITION = Words(
    "position|pos|distance|dist|chainage|abscisse|abstand|entfernung|distanz|stationierung|laf",
    "位置|距离|里程|桩号|faserlange",
    "x|z|x m|z m|x axis|md|pk|fib(?:er|re) length",
)
# These also name features of unordered tables, so their values have to look like an axis.
DEPTH = Words(
    "depth|length|elevation|height|location|station|profondeur|longueur|cote|lange|hohe|weg",
    "tiefe|teufe|深度|孔深|埋深|长度|高程",
)
_EPOCH = Words(
    "epoch|step|scan|survey|trace|profile|day|hour|time|pos|position|distance|chainage", "期|次"
)
_DATE_PARTS = {
    "year": "year|yr|yyyy|yy|jahr|annee|an|年|年份",
    "month": "month|mon|mo|monat|mois|月|月份",
    "day": "day|dd|dy|tag|jour|日",
    "day_of_year": "do ?y|day of year|dayofyear|julian day|[jy]day",
    "hour": "hour|hr|hh|stunde|heure|时|小时",
    "minute": "minute|min|mn|分|分钟",
    "second": "second|sec|ss|sekunde|seconde|秒",
}
CALENDAR = {part: Words(alone=spellings) for part, spellings in _DATE_PARTS.items()}
IDENTIFIER = Words(
    "id|uid|serial|identifier|identifiant|kennung",
    "nummer|序号|编号|编码|代码|点号|孔号",
    r"#|record|record (?:no|number|#)|recno|nr|\w+ nr|numero|\w+ no",
)
COUNTER = Words(
    "no|n|rn|sn|rec|num|number|index|idx|row|line|scan|sample|case|seq|count|unnamed", "次|样本"
)
REMARK = Words(
    "remarks?|comments?|notes?|flags?|status|bemerkung(?:en)?|kommentar|remarques?|commentaires?",
    "备注|说明|状态",
)
SENSOR = Words(
    "sensor|instrument|gauge|gage|piezometer|well|borehole|channel|variable|parameter|series|"
    "point|probe|device|messstelle|messpunkt|kanal|capteur|sonde|piezometre|parametre|voie",
    "测点|测点编号|测点名称|点号|点名|仪器|仪器编号|设计编号|传感器|传感器编号|孔号|通道",
    "tag|tag name|tagname",
)
PLACE = Words("location|site|station|name|id|standort|ort|nom|lieu", "名称|编号|站点")
VALUE = Words(alone="values?|readings?|result|wert|messwert|valeur|mesure|值|测值|数值|监测值|读数")
STATISTIC = Words(
    "max|min|maxi|mini|maximum|minimum|mean|average|avg|median|total|totals|subtotal|sum|std|"
    "stdev|stddev|deviation|variance|statistics|mittel|mittelwert|durchschnitt|"
    "summe|gesamt|anzahl|standardabweichung|moyenne|somme|ecart|mediane",
    r"(?:最大|最小|最高|最低|平均|均值|合计|总计|小计|变幅|标准差|方差|极差|统计|特征值)\w*",
    "count|sd|range|summary",
)
TOP = Words("from|top|start|begin|von|anfang|oberkante|de|debut|toit", r"(?:起|顶)\w*")
BOTTOM = Words("to|bottom|base|end|bis|ende|unterkante|a|fin|mur", r"(?:终|止|底)\w*")

# What a column of numbers may be, if it is no sensor.
DATE_PART = SensorWords("|".join(_DATE_PARTS.values()) + "|mm|mi|yday|julian|weekday|dow|dayofweek")
CLOCK = SensorWords("time|timestamp|datetime|date|epoch|unix|elapsed|zeit|temps", parts="时间|日期")
_HAN_FLAGS = "质控码|质量码|质量标[志识记]|质控|标志|标识|标记"
FLAG = SensorWords(f"flags?|qc|qa|qf|qaqc|quality|qual|qualifier|qualite|qualitat|{_HAN_FLAGS}")
BESIDE_FLAG = SensorWords("data|code|control|数据")
RAISED_FLAG = SensorWords("flag|标志|标记")
BAD = SensorWords(
    "bad|invalid|fail|failed|error|err|erroneous|reject|rejected|fault|faulty|wrong|suspect|"
    "malfunction",
    parts="异常|故障|无效|错误|可疑",
)
DENIAL = SensorWords(parts=r"^(?:not?\b|[无非未](?!效))")
_NUMBERED = "(?: ?(?:id|name|code|no|nr|num|number))*"
CODE = SensorWords(
    alone=f"(?:(?:station|site|logger|serial|stn|wmo|wban|usaf){_NUMBERED} ?)+|(?:.+ )?id|.*编号"
)
SITE = SensorWords(
    alone="(?:well|site|location|station|borehole|piezometer|logger|device|sensor|gauge|meter|"
    f"turbine|patient|subject|series|unique){_NUMBERED}|(?:测点|站点|测站|仪器|[井孔站点])(?:编?号|名称?)?"
)

# What a sensor may measure.
ANGLE = SensorWords(
    "direction|dir|winddir|wdir|wd|azimuth|bearing|heading|aspect", parts="richtung|风向|方位|流向"
)
RUNNING_TOTAL = SensorWords(
    "total|cumulative|cum|accumulated|acc|accum|counter|odometer|totali[sz]er|"
    "(?:water|gas|heat|electricity) meter",
    alone=r"meter(?: reading)?(?: \d+)?",
    parts="zahler|compteur|累[计积]|表底",
)
AMOUNT = SensorWords(
    "rain|rainfall|precip|precipitation|prcp|ppt|snowfall|sunshine|tot|sum|counts?|[km]wh|energy|"
    "regen|pluie",
    parts="niederschlag|雨量|降[雨水雪]|电量|[用供耗]水量|蒸发量|日照时",
)
# These say what is measured, whatever else the name holds: the rain gauge's temperature.
QUANTITY = SensorWords(
    "sd|std|stdev|stddev|sigma|dev|deviation|var|temp|temperature|load|force|speed|radiation|"
    "irradiance|rate|intensity|pressure|level|slope|voltage|volts?|battery|batt|humidity|"
    "probability|strain|stage|head|elevation|displacement|settlement|setzung|crack",
    parts="temperatur|温度|强度|雨强|速[度率]|压力|电压|电池|水位|概率|位移|沉降|开度",
)
_NO_AMOUNT = SensorWords(
    "per (?:h|hr|hour|s|min)|h|hr|s|cumulative|cum|accumulated|accum|ytd", parts="累[计积]"
)
WATER_LEVEL = SensorWords(alone=r"h|wl|rwl", parts="level|head|stage|reservoir|pool|水位")
WEATHER = SensorWords(alone=r"t ?.?|p", parts="temp|rain|precip|snow|温|雨|降水")

LENGTH_UNIT = "mm|cm|km|m|ft|米"
UNIT = (
    rf"{LENGTH_UNIT}|[μun]m|in|[hkMG]?Pa|m?bar|psi|[kMG]?Hz|°\s?[CF]?|deg\s?[CF]?|Deg|%|‰|[kM]?N|"
    r"[μu]ε|[μu]e|(?:micro|[μu])?strain|m?V|mA|k?Ω|[oO]hms?|ppm|dB|kg|m\s?H2O|mWS|mCE|masl|"
    r"m ü\.\s?(?:M\.|NN|NHN)|m NGF|digits?|sec|min|毫米|度|(?:[μumck]?[mlLg][23]?|W)/\w{1,3}"
)
_UNIT_CELL = re.compile(rf"{UNIT}|[CFKVAshdt]|TS|RN|[(\[].*[)\]]|(?i:units?|einheit|unité|单位)|-")
_ENERGY_UNIT = "(?i:[km]?wh)"
_SENSOR_UNIT = rf"(?:{UNIT}|{_ENERGY_UNIT})(?:/\w+)?|m3/\w+"
_LAST_UNIT = re.compile(
    rf"(?<=\S)(?:\s*[(\[]\s*({_SENSOR_UNIT}|[CFKVAWshd]|\w+/\w+)\s*[)\]]|[\s_,/]+({_SENSOR_UNIT}))\s*$"
)
# A rate, and the units of what never adds up.
_NO_AMOUNT_UNIT = re.compile(r".*/(?:h|hr|s|sec|min)|°.*|deg.*|%|[CFKA]|m?V|mA|[hkM]?Pa|m?bar|W/m2")


def statistic_of(name: Any, kind: str, how: str = "auto") -> str | None:
    """What a period makes of a column's readings; None for the sum of directions.

    Only its name tells an amount per row, which adds up, from a rate such as a flow or a power.

    >>> statistic_of("Rain (mm)", "intermittent"), statistic_of("Rain (mm/h)", "intermittent")
    ('sum', 'mean')
    """
    check_choice("how", how, ("auto", SUM, MEAN))
    if kind == "angle":
        return None if how == SUM else DIRECTION
    if kind == "counter" and how != MEAN:
        return RISE
    return (SUM if names_amount(name) else MEAN) if how == "auto" else how


def names_angle(name: Any) -> bool:
    is_in_degrees = re.fullmatch(r"|°|deg|Deg|度", parsed(name).unit) is not None
    return is_in_degrees and name in ANGLE and name not in QUANTITY


def names_amount(name: Any) -> bool:
    unit = parsed(name).unit
    if name in QUANTITY or name in FLAG or name in _NO_AMOUNT or _NO_AMOUNT_UNIT.fullmatch(unit):
        return False
    return name in AMOUNT or re.match(_ENERGY_UNIT, unit) is not None


def names_time(name: Any) -> bool:
    return name in DATE or name in TIME


def names_position(name: Any) -> bool:
    return name in POSITION or name in DEPTH


def names_a_place(before: str, after: str) -> bool:
    """Whether the number between these parts of a name may be an epoch or a position.

    >>> names_a_place("epoch_", ""), names_a_place("T_", "cm"), names_a_place("P", "")
    (True, True, False)
    """
    has_unit = re.fullmatch(rf"[\s_(\[]*(?:{LENGTH_UNIT})\b.*", after) is not None
    is_named = not before + after or before + after in _EPOCH or before in DEPTH
    return (has_unit or is_named) and before + after not in ANGLE


def is_unit(cell: Any) -> bool:
    return _UNIT_CELL.fullmatch(unicodedata.normalize("NFKC", str(cell)).strip()) is not None


def has_time_unit(name: str) -> bool:
    """Whether a name such as "Time (s)" says that it counts seconds, minutes, hours or days."""
    units = r"(?:^|[\W_])(?:m?s|secs?|seconds|min|minutes|hr?s?|hours|d|days|秒|小时|天)\W*$"
    return re.search(units, name, re.IGNORECASE) is not None or "elapsed" in name.lower()
