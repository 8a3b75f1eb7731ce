//go:build !unix

package shell

import (
	"context"
	"errors"
	"os"

	"github.com/usher/usher/internal/sandbox"
)

func interact(context.Context, *sandbox.Sandbox, *os.File, *os.File) error {
	return errors.New("the prompt needs a Unix terminal")
}
