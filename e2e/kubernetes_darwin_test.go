package e2e

import "errors"

func inNetwork[Socket any](string, func() (Socket, error)) (none Socket, _ error) {
	return none, errors.New("network namespaces need Linux")
}
