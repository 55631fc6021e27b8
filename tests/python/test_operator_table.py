import onnx

from tests.support.onnx_suite import OUT_OF_SCOPE
from tests.support.operator_table import PAGE, operator_names, page


def test_every_operator_of_the_standard_is_there_or_out_of_scope():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert standard - set(operator_names()) == set(" ".join(OUT_OF_SCOPE.values()).split())


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run `python -m tests.support.operator_table`"
