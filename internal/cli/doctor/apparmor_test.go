package doctor

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/usher/usher/internal/jail/platform"
)

func TestWhereAppArmorIsInTheWayItsProfileIsShown(t *testing.T) {
	e := &examination{machine: platform.Machine{Root: fstest.MapFS{"proc/sys/kernel/apparmor_restrict_unprivileged_userns": {Data: []byte("1\n")}}}}
	e.namespaces(Failed, true)
	if !strings.Contains(e.AppArmorProfile, "userns,") || !strings.Contains(e.Findings[0].Fix, "usher doctor --apparmor-profile") {
		t.Errorf("%+v", e.Report)
	}
}
