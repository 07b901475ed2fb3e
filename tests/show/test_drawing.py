import re

from pathflow_bayes.show.drawing import draw_network


def test_no_label_has_an_empty_line_which_can_crash_graphviz():
    drawing = draw_network({"A": {}, "B": {}}, [("A", "B", {"label": "one\n\ntwo\n"})], "\nnote")
    labels = re.findall(r'label="(.*?)"', drawing.dot)
    assert len(labels) == 4
    assert all(line for label in labels for line in label.split(r"\n"))
    assert "two" in drawing.svg
