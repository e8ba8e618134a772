import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stocktui.engine.reporting.svg_charts import render_line_chart


@given(st.lists(st.floats(width=32), max_size=6), st.text(max_size=5))
def test_any_series_gives_points_inside_the_chart_or_no_chart(values, name):
    chart = render_line_chart("title", {name: values}, [name] * len(values), band=(values, values))
    assert bool(chart) == np.isfinite(values).any()
    for points in re.findall('points="(.*?)"', chart):
        assert all(0 <= float(number) <= 960 for number in re.split("[ ,]", points.strip()))
