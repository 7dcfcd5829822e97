package kuberay

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const operator = "---\n# nothing\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: kuberay-operator}\n"

func TestTheOperatorComesFromAURL(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"operator.yaml": operator, "page.yaml": "<html>", "kustomization.yaml": "resources: [operator.yaml]"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	commit := exec.Command("sh", "-c", "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a")
	commit.Dir = dir
	require.NoError(t, commit.Run())
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()

	for _, source := range []string{server.URL + "/operator.yaml", "file://" + dir} {
		objects, err := OperatorManifest(t.Context(), source, "")
		require.NoError(t, err)
		require.Len(t, objects, 1)
		assert.Equal(t, "kuberay-operator", objects[0].GetName())
	}
	_, err := OperatorManifest(t.Context(), server.URL+"/missing.yaml", "")
	assert.ErrorContains(t, err, "404")
	_, err = OperatorManifest(t.Context(), server.URL+"/page.yaml", "")
	assert.ErrorContains(t, err, "page.yaml, document 1: it is not a Kubernetes object")
}
