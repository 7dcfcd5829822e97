package local

import (
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/ray/serveapp"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/step"
)

// Build puts the code beside Ray's own files, where no path has a character that Ray would misread.
func (c localCluster) Build(s step.Serve) (serveapp.App, error) {
	temp, err := os.ReadFile(c.ShortTemp())
	if err != nil {
		return serveapp.App{}, err
	}
	app, err := serveapp.Build(s, c.Path("files"), string(temp), serveapp.TopFolder)
	for name, archive := range app.Archives {
		err = errors.Join(err, disk.Replace(filepath.Join(string(temp), name), archive, disk.Private))
	}
	return app, err
}

func (c localCluster) Deploy(ctx context.Context, d cluster.Deployment) (serveconfig.Config, error) {
	endpoint, err := url.Parse(c.Env.ServeURL)
	if err != nil {
		return d.App.Config, err
	}
	port, _ := strconv.Atoi(endpoint.Port()) // Start has chosen it.
	return d.App.Config, d.Put(ctx, endpoint.Hostname(), port)
}

func (localCluster) NotServing(context.Context) (string, error) { return "", nil }
