import pytest

from opwatch.machine_code.names import shortened


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("PyArray_Conjugate", "PyArray_Conjugate"),
        ("tidy.constprop.0.cold", "tidy"),
        ("_Z11aquicksort_IN3npy8long_tagElEiPT0_Pll.isra.0", "aquicksort_<npy::long_tag, long>"),
        ("_ZN12_GLOBAL__N_14Grid4sideEv", "Grid::side"),
        ("_ZNK7kernels6Circle4areaEd", "kernels::Circle::area"),
        ("_ZThn8_NK7kernels6Circle4areaEd", "kernels::Circle::area"),
        ("_ZN3FooltERKS_", "Foo::operator<"),
        ("_ZN3FooclEi", "Foo::operator()"),
        ("_Znwm", "operator new"),
        ("_ZZ4workiENKUlvE_clEv", "work()::{lambda#1}::operator()"),
        ("_ZN3std2io5stdio6_print17h1234567890abcdefE", "std::io::stdio::_print"),
        ("_Z1fIi61a_type_whose_name_is_far_too_long_to_be_of_any_use_in_a_tableEvv", "f<int, ...>"),
        ("_Zbroken", "_Zbroken"),
    ],
)
def test_a_symbol_gets_the_name_that_its_author_knows(symbol, name):
    assert shortened(symbol) == name
