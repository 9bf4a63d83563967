"""Tables of several sites. They are cut into parts, and each part takes the path of one site.

`layout` decides the `parts`: sites that share time stand side by side in one wide table, and many
short ones end to end, where `shared` lets the method learn from all and fill each alone. `fitting`
and `later` take a `run` through them, `kinds`, `screening` and `constraints` do what must stop at
a site's ends, and `merging` puts the parts' fills together as a `result`.
"""
