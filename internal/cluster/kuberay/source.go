package kuberay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/longhaul-tests/longhaul/internal/kube/kustomize"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
)

// The release that is installed unless a test names another source.
const (
	OperatorVersion = "v1.8.0"
	operatorModule  = "github.com/ray-project/kuberay/ray-operator"
	operatorInGit   = "https://github.com/ray-project/kuberay//ray-operator/config/default?ref=" + OperatorVersion
	maxManifest     = 64 << 20
)

// OperatorManifest gives the objects of a source: a file that was shipped, "true"
// for the pinned release, or a URL.
func OperatorManifest(ctx context.Context, source, shipped string) (objects []*unstructured.Unstructured, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout.OperatorDownload)
	defer cancel()
	var text []byte
	switch address, _, _ := strings.Cut(source, "?"); {
	case shipped != "":
		text, err = os.ReadFile(shipped)
	case source == "true":
		text, err = kustomize.Build(pinnedRelease(ctx))
	case strings.HasPrefix(source, "http") && slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(address)):
		text, err = download(ctx, source)
	default:
		text, err = kustomize.Build(source)
	}
	if err != nil {
		return nil, err
	}
	return parseObjects(source, text)
}

// pinnedRelease prefers the operator's Go module, which holds its manifests, is
// checked against Go's checksums and may be in the cache. Without Go it takes git.
func pinnedRelease(ctx context.Context) string {
	cmd := exec.CommandContext(ctx, "go", "mod", "download", "-json", operatorModule+"@"+OperatorVersion)
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "GOFLAGS=", "GOWORK=off")
	var module struct{ Dir string }
	if output, err := cmd.Output(); err != nil || json.Unmarshal(output, &module) != nil || module.Dir == "" {
		return operatorInGit
	}
	return filepath.Join(module.Dir, "config", "default")
}

func download(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", address, resp.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxManifest))
}

func parseObjects(source string, text []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096)
	for document := 1; ; document++ {
		var encoded json.RawMessage
		err := decoder.Decode(&encoded)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && (len(encoded) == 0 || string(encoded) == "null") {
			continue
		}
		object := &unstructured.Unstructured{}
		if err == nil && object.UnmarshalJSON(encoded) != nil {
			err = errors.New("it is not a Kubernetes object")
		}
		if err != nil {
			return nil, fmt.Errorf("%s, document %d: %w", source, document, err)
		}
		if list, err := object.ToList(); err == nil && object.IsList() {
			for i := range list.Items {
				objects = append(objects, &list.Items[i])
			}
			continue
		}
		objects = append(objects, object)
	}
	if !slices.ContainsFunc(objects, isDeployment) {
		return nil, fmt.Errorf("%s has no Deployment, so it is not the operator's manifest", source)
	}
	return objects, nil
}

func isDeployment(object *unstructured.Unstructured) bool { return object.GetKind() == "Deployment" }
