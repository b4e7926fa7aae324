package main

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"example.com/tiergate/pricing"
)

const unruly = "a\x1b]0;title\a\r\n\u009b2J\u202Eb\U000E0041"

func TestTableKeepsNamesTextAndColumnsStraight(t *testing.T) {
	table := newTable("USER", ">COST", "NOTE")
	table.add("開発", usd(40*pricing.Dollar), "")
	table.add("e\u0301", usd(30_250_000), unruly)
	table.add("\xff", usd(1), thousands(-123456)+" "+thousands(1234567))
	var out strings.Builder
	if err := table.write(&out); err != nil {
		t.Fatal(err)
	}
	want := "USER          COST  NOTE\n" +
		"開発        $40.00  -\n" +
		"e\u0301         $0.03025  " + `a\x1b]0;title\a\r\n\u009b2J\u202eb\U000e0041` + "\n" +
		"\uFFFD     $0.000000001  -123,456 1,234,567\n"
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestTableFoldsWhatANarrowScreenCannotHold(t *testing.T) {
	table := newTable("USER", ">COST", "MODEL", "NOTE", "TEAM")
	table.add("dev-01", "$1.00", "muse-spark-1.3", "new", "payments")
	table.add("ci", "$10.00", "", "", "")
	for screen, want := range map[int]string{
		46: "USER      COST  MODEL           NOTE  TEAM\n" +
			"dev-01   $1.00  muse-spark-1.3  new   payments\n" +
			"ci      $10.00  -               -     -\n",
		35: "USER      COST  MODEL\n" +
			"dev-01   $1.00  muse-spark-1.3\n    note: new    team: payments\n" +
			"ci      $10.00  -\n",
		29: "USER      COST\n" +
			"dev-01   $1.00\n    model: muse-spark-1.3\n    note: new\n    team: payments\n" +
			"ci      $10.00\n",
	} {
		var out strings.Builder
		if err := table.writeWithin(&out, screen); err != nil || out.String() != want {
			t.Errorf("in %d columns got\n%s\nwant\n%s(%v)", screen, &out, want, err)
		}
	}
}

func TestErrorsKeepTheirIndents(t *testing.T) {
	if got, want := plainLines("failed:\n\tfirst\a"), "failed:\n    first\\a"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJSONIsExactAndSafeInATerminal(t *testing.T) {
	var out strings.Builder
	var got []string
	if err := printJSON(&out, []string{unruly}); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(out.String()), &got); err != nil || got[0] != unruly {
		t.Errorf("read back %q, %v", got, err)
	}
	if strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Errorf("the output holds a control character: %q", &out)
	}
}
