<!-- A 12 kg quadruped on position servos. Its shapes collide with the ground, and not with each other. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <geom contype="2" conaffinity="1" friction="0.8" rgba="0.25 0.27 0.3 1"/>
    <joint axis="0 1 0" armature="0.01" damping="0.1"/>
    <position kp="60" kv="1.5" forcerange="-25 25" inheritrange="1"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.8 0.8"/> <geom size="0.04" mass="0.6" contype="0" conaffinity="0"/>
    </default>
    <default class="thigh">
      <joint range="-0.7 2.5"/> <geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.2" mass="0.8"/>
    </default>
    <default class="shin">
      <joint range="-2.6 0"/> <geom type="capsule" size="0.012" fromto="0 0 0 0 0 -0.17" mass="0.15"/>
    </default>
    <default class="foot">
      <geom size="0.025" pos="0 0 -0.2" mass="0.05"/>
    </default>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.43">
      <freejoint name="root"/> <site name="imu"/>
      <geom type="box" size="0.2 0.07 0.05" mass="5.6" rgba="0.95 0.55 0.15 1"/>
      <body name="front_left_hip" pos="0.18 0.05 0">
        <joint name="front_left_hip" class="hip"/> <geom class="hip" pos="0 0.03 0"/>
        <body name="front_left_thigh" pos="0 0.08 0">
          <joint name="front_left_thigh" class="thigh"/> <geom class="thigh"/>
          <body name="front_left_shin" pos="0 0 -0.2">
            <joint name="front_left_knee" class="shin"/> <geom class="shin"/> <geom name="front_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.18 -0.05 0">
        <joint name="front_right_hip" class="hip"/> <geom class="hip" pos="0 -0.03 0"/>
        <body name="front_right_thigh" pos="0 -0.08 0">
          <joint name="front_right_thigh" class="thigh"/> <geom class="thigh"/>
          <body name="front_right_shin" pos="0 0 -0.2">
            <joint name="front_right_knee" class="shin"/> <geom class="shin"/> <geom name="front_right_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="back_left_hip" pos="-0.18 0.05 0">
        <joint name="back_left_hip" class="hip"/> <geom class="hip" pos="0 0.03 0"/>
        <body name="back_left_thigh" pos="0 0.08 0">
          <joint name="back_left_thigh" class="thigh"/> <geom class="thigh"/>
          <body name="back_left_shin" pos="0 0 -0.2">
            <joint name="back_left_knee" class="shin"/> <geom class="shin"/> <geom name="back_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="back_right_hip" pos="-0.18 -0.05 0">
        <joint name="back_right_hip" class="hip"/> <geom class="hip" pos="0 -0.03 0"/>
        <body name="back_right_thigh" pos="0 -0.08 0">
          <joint name="back_right_thigh" class="thigh"/> <geom class="thigh"/>
          <body name="back_right_shin" pos="0 0 -0.2">
            <joint name="back_right_knee" class="shin"/> <geom class="shin"/> <geom name="back_right_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="front_left_hip" joint="front_left_hip"/>
    <position name="front_left_thigh" joint="front_left_thigh"/>
    <position name="front_left_knee" joint="front_left_knee"/>
    <position name="front_right_hip" joint="front_right_hip"/>
    <position name="front_right_thigh" joint="front_right_thigh"/>
    <position name="front_right_knee" joint="front_right_knee"/>
    <position name="back_left_hip" joint="back_left_hip"/>
    <position name="back_left_thigh" joint="back_left_thigh"/>
    <position name="back_left_knee" joint="back_left_knee"/>
    <position name="back_right_hip" joint="back_right_hip"/>
    <position name="back_right_thigh" joint="back_right_thigh"/>
    <position name="back_right_knee" joint="back_right_knee"/>
  </actuator>
  <keyframe>
    <key name="stand" qpos="0 0 0.31 1 0 0 0  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6"
         ctrl="0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6"/>
  </keyframe>
</mujoco>
