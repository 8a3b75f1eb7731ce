//go:build !linux

package limits

import (
	"errors"

	"github.com/usher/usher/internal/policy"
)

func (*Set) add(policy.Resource, int64) (string, error) {
	return "", errors.New("only Linux can limit a whole sandbox; leave the limit out")
}
