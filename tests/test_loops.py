import pytest
import sniffio


@pytest.mark.every_loop
async def test_a_marked_test_runs_under_the_loop_that_its_name_gives(ctx, request):
    found = "blocking" if type(ctx).__module__ == "tests.loops" else sniffio.current_async_library()
    assert request.node.name.endswith(f"[{found}]")
