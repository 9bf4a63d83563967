"""Column names and units as people write them, mainly in English, German, French and Chinese."""

import re
import unicodedata
from typing import Any

_BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def plain(text: Any) -> str:
    """Lower-case words without accents, punctuation or what stands in brackets.

    >>> plain("Durée_Totale [s]"), plain("WellName")
    ('duree totale', 'well name')
    """
    letters = unicodedata.normalize("NFKD", str(text))
    letters = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+|#", _HUMP.sub(" ", _BRACKETS.sub(" ", letters)).lower()))


class Words:
    """A vocabulary of column names, given as regular expressions.

    `name in words` holds if the name has a word of `anywhere`, ends in one of `endings` (for
    Chinese and for German compounds), or is wholly one of `alone`.
    """

    def __init__(self, anywhere: str = "", endings: str = "", alone: str = "") -> None:
        forms = [(r"\b(?:{})\b", anywhere), (r"(?:{})(?: \w+)?$", endings), ("^(?:{})$", alone)]
        self._pattern = "|".join(form.format(words) for form, words in forms if words)

    def __contains__(self, name: Any) -> bool:
        return re.search(self._pattern, plain(name)) is not None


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
CALENDAR = {
    "year": Words(alone="year|yr|yyyy|yy|jahr|annee|an|年|年份"),
    "month": Words(alone="month|mon|mo|monat|mois|月|月份"),
    "day": Words(alone="day|dd|dy|tag|jour|日"),
    "day_of_year": Words(alone="do ?y|day of year|dayofyear|julian day|jday"),
    "hour": Words(alone="hour|hr|hh|stunde|heure|时|小时"),
    "minute": Words(alone="minute|min|mn|分|分钟"),
    "second": Words(alone="second|sec|ss|sekunde|seconde|秒"),
}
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

LENGTH_UNIT = "mm|cm|km|m|ft|米"
UNIT = (
    rf"{LENGTH_UNIT}|[μun]m|in|[hkMG]?Pa|m?bar|psi|[kMG]?Hz|°\s?[CF]?|deg\s?[CF]?|Deg|%|‰|[kM]?N|"
    r"[μu]ε|[μu]e|(?:micro|[μu])?strain|m?V|mA|k?Ω|[oO]hms?|ppm|dB|kg|m\s?H2O|mWS|mCE|masl|"
    r"m ü\.\s?(?:M\.|NN|NHN)|m NGF|digits?|sec|min|毫米|度|(?:[μumck]?[mlLg][23]?|W)/\w{1,3}"
)
_UNIT_CELL = re.compile(rf"{UNIT}|[CFKVAshdt]|TS|RN|[(\[].*[)\]]|(?i:units?|einheit|unité|单位)|-")


def names_time(name: Any) -> bool:
    return name in DATE or name in TIME


def names_position(name: Any) -> bool:
    return name in POSITION or name in DEPTH


def is_unit(cell: Any) -> bool:
    return _UNIT_CELL.fullmatch(unicodedata.normalize("NFKC", str(cell)).strip()) is not None


def has_time_unit(name: str) -> bool:
    """Whether a name such as "Time (s)" says that it counts seconds, minutes, hours or days."""
    units = r"(?:^|[\W_])(?:m?s|secs?|seconds|min|minutes|hr?s?|hours|d|days|秒|小时|天)\W*$"
    return re.search(units, name, re.IGNORECASE) is not None or "elapsed" in name.lower()
