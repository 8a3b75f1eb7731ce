//go:build !unix

package agent

import (
	"errors"
	"os"
)

func claim(*os.File) (bool, error) { return false, errors.ErrUnsupported }
