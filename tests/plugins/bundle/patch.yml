- insert:
    - id: probe-main
      name: bundle-probe
    - id: probe-subpath
      name: bundle-probe/rows/row
      inject: [agents]
      config:
        scalars: [on, 12:30, 010, 1e3, ~]
        inHome: !!js dshHomePath('state').startsWith(process.env.DSH_HOME)
    - id: probe-disabled
      name: bundle-probe/rows/absent
      disabled: true
    - id: probe-disabled-by-expression
      name: bundle-probe/rows/absent
      disabled: !!js "[...ctx.loader.entries()].some((entry) => entry.options.id === 'probe-main')"
    - id: probe-group
      name: cordis:group
      group: true
      isolate: { probeSecret: true }
      config:
        - { id: probe-provider, name: bundle-probe/rows/row, config: { provide: probeSecret } }
- id: probe-group
  insert:
    - { id: probe-consumer, name: bundle-probe/rows/row, inject: [probeSecret], config: { size: 1 } }
- id: probe-consumer
  config: { size: 2 }
