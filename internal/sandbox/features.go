package sandbox

import (
	"errors"
	"slices"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/bwrap"
	"github.com/usher/usher/internal/jail/limits"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Gap is a feature of the native backend that another declares it lacks.
type Gap = jail.Gap

// Gaps returns all that the backend of that name declares.
func Gaps(backend string) []Gap {
	for _, b := range allBackends(nil) {
		if b.Name() == backend {
			return b.Gaps()
		}
	}
	return nil
}

// Has reports whether a backend has every one of the features.
func Has[Feature ~string](backend string, features ...Feature) bool {
	return !slices.ContainsFunc(Gaps(backend), func(gap Gap) bool { return slices.Contains(features, Feature(gap.Feature)) })
}

// TryBackend makes an empty jail with one backend. If that fails, it returns
// the backend's own fix, unless the cause lies with the machine.
func TryBackend(name string, env dirs.Environ) (fix string, err error) {
	list, err := backends(name, env)
	if err != nil {
		return "", err
	}
	j, err := list[0].Spawn()
	if err == nil {
		err = errors.Join(j.Apply(probePlan()), j.Close())
	}
	if unavailable := new(jail.UnavailableError); errors.As(err, &unavailable) {
		fix = unavailable.Fix
	}
	return fix, err
}

// Bubblewrap returns the program that the bwrap backend would run.
func Bubblewrap(env dirs.Environ) (string, error) { return bwrap.Backend{Env: env}.Program() }

// TryLimit names the means by which the kernel can bound a resource for a
// sandbox here, or says why it cannot.
func TryLimit(resource policy.Resource) (string, error) { return limits.Try(resource) }
