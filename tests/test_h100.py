"""Reading what a program compiled for a GPU would cost. `.ci/full h100` compiles the real ones."""

from benchmarks.h100.card import cost_of

PROGRAM = """
%body (p: (s32[], f32[8])) -> (s32[], f32[8]) {
  %p = (s32[], f32[8]{0}) parameter(0)
  %x = f32[8]{0} get-tuple-element(%p), index=1
  ROOT %y = f32[8]{0} fusion(%x), kind=kLoop, calls=%fused
}

ENTRY %main (a: f32[8]) -> f32[8] {
  %a = f32[8]{0} parameter(0)
  %b = bf16[2,4]{1,0} fusion(%a), kind=kLoop, calls=%fused
  ROOT %loop = (s32[], f32[8]{0}) while(%b), condition=%test, body=%body, KNOWN
}
"""
KNOWN = 'backend_config={"known_trip_count":{"n":"5"}}'


def test_a_loop_counts_as_often_as_it_runs():
    assert cost_of(PROGRAM.replace("KNOWN", KNOWN)) == (6, 32 + 16 + 5 * 64, ())


def test_a_loop_of_unknown_length_a_branch_and_a_callback_wait_for_the_host():
    assert cost_of(PROGRAM).waits == ("loop",)
    known = PROGRAM.replace("KNOWN", KNOWN)
    for other in "conditional(%x)", 'custom-call(%x), custom_call_target="xla_python_gpu_callback"':
        assert cost_of(known.replace("fusion(%x)", other)).waits == ("y",)
