package e2e

import (
	"context"
	"errors"
	"net"
)

func dialIn(context.Context, string, string, string) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}
