"""Which tests tests/run selects. No scenario is run."""

import subprocess
import unittest
from pathlib import Path

RUN = Path(__file__).resolve().parent.parent / "run"


def run(*arguments):
    return subprocess.run([RUN, *arguments], capture_output=True, text=True, check=False)


class Selection(unittest.TestCase):
    def listed(self, *arguments):
        result = run("--list", *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return set(result.stdout.split())

    def test_each_filter_must_match_a_test(self):
        for filters in (["no_such_test"], ["manuals::", "no_such_test"]):
            result = run(*filters)
            self.assertEqual(result.returncode, 2, result.stderr)
            self.assertIn("no test matches 'no_such_test'", result.stderr)

    def test_a_filter_need_not_match_a_scenario(self):
        self.assertEqual(self.listed("manuals::"), set())

    def test_long_scenarios_need_all_or_a_filter(self):
        usual, everything = self.listed(), self.listed("--all")
        long = {name for name in everything if name.startswith("long::")}
        self.assertTrue(usual and long)
        self.assertEqual(usual, everything - long)
        self.assertEqual(self.listed("long::"), long)
