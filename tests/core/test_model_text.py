import pytest

from rejoinder_compiler.values.model_text import read_exactly, write_exactly


@pytest.mark.parametrize("number", ["12345678901234567.89", "-0.10000000000000000001e-7", "1.5", "10" * 20])
def test_a_number_is_written_as_it_was_read(number):
    text = f'{{"é\\"":[{number},"{number}",null,true,{{}}]}}'
    assert write_exactly(read_exactly(text.encode())) == text


def test_deep_nesting_is_refused():
    with pytest.raises(ValueError, match="recursion"):
        read_exactly(b"[" * 100_000 + b"0.12345678901234567890" + b"]" * 100_000)
