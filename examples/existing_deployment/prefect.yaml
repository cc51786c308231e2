name: helpdesk

deployments:
  - name: by-hand
    entrypoint: helpdesk.py:assign_by_hand
    work_pool:
      name: helpdesk

  - name: triage
    entrypoint: triage.py:triage
    work_pool:
      name: helpdesk
