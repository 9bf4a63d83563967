"""Tables of several sites. They are cut into parts, and each part takes the path of one site.

`layout` decides the parts: sites that share time stand side by side in one wide table, and many
short ones end to end in one table, where `shared` lets the method learn from them all and fill each
alone. `model` fits and fills the parts, `screening` and `constraints` apply what must stop at a
site's ends, and `result` puts the parts' fills together.
"""
