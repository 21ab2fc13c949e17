"""Today's pickles are plain data, so that no later move of a class can break them."""

import pickle
import pickletools

import pytest
from common import WAREHOUSE

import detmap
from detmap import stored


@pytest.mark.parametrize("kind", stored.HOMES)
def test_every_kind_is_where_the_table_says(kind):
    assert stored.class_of(kind).__module__ == stored.HOMES[kind]


@pytest.mark.filterwarnings("ignore:.*treat them as rough")
def test_a_pickled_answer_names_no_class_of_ours():
    evaluation = detmap.evaluate(*WAREHOUSE, bootstrap=10, slice_by="width")
    answers = [evaluation, evaluation.errors(), evaluation.threshold(), evaluation.explain()]
    answers += [evaluation.tune(bootstrap=10), evaluation.audit()]
    for answer in [*answers, detmap.diff(evaluation, evaluation, bootstrap=10)]:
        data = pickle.dumps(answer)
        words = {word for _, word, _ in pickletools.genops(data) if type(word) is str}
        assert {word for word in words if word.startswith("detmap.")} == {"detmap.stored"}
        assert pickle.loads(data).to_dict() == answer.to_dict()


def test_a_later_format_is_refused():
    with pytest.raises(detmap.InputError, match="later detmap"):
        stored.restore(stored.FORMAT_VERSION + 1, {})
