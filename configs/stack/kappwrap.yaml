# Three apps on three engines. Deploy with: CACHE_PASSWORD=... kappwrap deploy -c configs/stack/kappwrap.yaml
version: 1
name: shop
defaults:
  namespace: shop
  createNamespace: true
apps:
  cache:
    chart: ./charts/cache
    values:
      - password: secret://env/CACHE_PASSWORD
  api:
    engine: kapp
    files: [api/]
    needs: [cache]
    atomic: true
  web:
    engine: kubectl
    files: [web/web.yaml]
    configFiles:
      - {name: web, files: [web/default.conf]}
    needs: [api]
