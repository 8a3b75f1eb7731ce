package settings

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/sys/dirs"
)

func TestARecordOfRemotesOfVersion1Opens(t *testing.T) {
	const tree = "/home/me/app"
	d := dirs.Dirs{State: t.TempDir()}
	fixture, err := os.ReadFile("testdata/v1/remotes.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := replace(remotePath(d, tree), fixture); err != nil {
		t.Fatal(err)
	}
	if err := TrustRemotes(d, tree, map[string]string{"fork": "https://github.com/me/app"}); err != nil {
		t.Fatal(err)
	}
	got, err := TrustedRemotes(d, tree)
	want := map[string]string{"origin": "https://github.com/acme/app.git", "upstream": "", "fork": "https://github.com/me/app"}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}

	if err := replace(remotePath(d, tree), []byte(`{"version": 2}`)); err != nil {
		t.Fatal(err)
	}
	if err := TrustRemotes(d, tree, want); err == nil || !strings.Contains(err.Error(), "upgrade usher") {
		t.Errorf("a newer record gave %v", err)
	}
}
