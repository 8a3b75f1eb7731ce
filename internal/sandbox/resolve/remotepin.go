package resolve

import (
	"github.com/usher/usher/internal/policy/secret/gitremote"
)

// PinRemote returns the address of one of the workspace's remotes if the user's
// login may go there, and records it as a launch would.
func (s Location) PinRemote(name string) (address gitremote.Address, err error) {
	g, remote := &gitAccess{unrecorded: map[string]string{}}, &gitremote.Remote{Name: name}
	if g.config, err = s.readRemotes(); err != nil {
		return address, err
	}
	if err := (&Declaration{Location: s}).locateRemote(g, remote); err != nil {
		return address, err
	}
	return remote.Address, g.record(s.Dirs)
}
