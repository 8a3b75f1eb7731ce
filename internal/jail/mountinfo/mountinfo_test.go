package mountinfo

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const sample = `21 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw
30 21 0:27 /my\040dir /mnt/a\134040\012b ro,nosuid - cgroup  rw,cpu,pids
cut short
`

func TestEntriesAreReadWithTheirEscapes(t *testing.T) {
	want := []Entry{
		{ID: 21, Parent: 1, Device: "8:1", Root: "/", Path: "/", Type: "ext4", Options: []string{"rw"}},
		{ID: 30, Parent: 21, Device: "0:27", Root: "/my dir", Path: "/mnt/a\\040\nb", ReadOnly: true, Type: "cgroup", Options: []string{"rw", "cpu", "pids"}},
	}
	if diff := cmp.Diff(want, Parse(sample)); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if entries := Parse(text); len(entries) > strings.Count(text, "\n")+1 {
			t.Errorf("%d entries from fewer lines", len(entries))
		}
	})
}
